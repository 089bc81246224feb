import type { Channel, ChannelListener, Connection } from '../../transport/transport.js';
import { Condition, within } from '../../util/async.js';
import { Checkpoints } from './checkpoints.js';
import { ConfirmTracker } from './confirm-tracker.js';
import { failures } from '../failures.js';
import type { PendingPublish } from './pending-publish.js';
import { IN_FLIGHT } from './sink.js';

/** What a confirm channel tells its publisher. */
interface ConfirmListener extends Pick<ChannelListener, 'delivered'> {
  /** The broker answered for a publish, or it could not be encoded. */
  answered(publish: PendingPublish, error?: Error): void;
  /** There is room again. */
  freed(): void;
  /** The channel is gone, and it is unknown what became of `unconfirmed`. */
  closed(error: Error, unconfirmed: PendingPublish[]): void;
}

/** How long a message that is sent alone waits for the confirms before it. A stalled queue must not hold it for ever. */
const CONFIRM_WAIT = 1000;

/**
 * What makes a message count as taken. `stored`: the broker's confirm. `routed`: the answer to any later call on the
 * channel, which proves that the broker has routed or returned it, and serves many messages at once. That is all that
 * a confirm would prove of a message which no queue stores.
 */
export type Proof = 'stored' | 'routed';

/** One channel and the publishes in flight on it. */
export class ConfirmChannel {
  raw!: Channel;
  /** The publish that is being sent alone: a channel error now can only be its fault. */
  alone: PendingPublish | undefined;
  private bytes = 0;
  private isClosed = false;
  private sent = 0;
  private readonly checkpoints = new Checkpoints(() => this.checkpoint());
  private readonly clear = new Condition(() => this.isClosed || this.tracker.size === 0);
  private readonly tracker = new ConfirmTracker<PendingPublish>((publish, outcome) => {
    this.bytes -= publish.bytes;
    this.listener.answered(publish, outcome === 'taken' ? undefined : failures[outcome](publish.message));
  });

  constructor(
    private readonly listener: ConfirmListener,
    private readonly proof: Proof,
  ) {}

  async open(connection: Connection): Promise<void> {
    const { listener, tracker } = this;
    this.raw = await connection.openChannel(
      {
        delivered: listener.delivered,
        returned: (message) => tracker.returned(message),
        confirmed: (sequence, multiple, taken) => this.confirm(sequence, multiple, taken),
        closed: (error) => {
          this.isClosed = true;
          this.clear.check();
          listener.closed(error, tracker.unconfirmed());
        },
      },
      this.proof === 'stored',
    );
  }

  get hasRoom(): boolean {
    return this.tracker.size < IN_FLIGHT.messages && this.bytes < IN_FLIGHT.bytes;
  }

  /** The publishes in flight. */
  unconfirmed(): PendingPublish[] {
    return this.tracker.unconfirmed();
  }

  send(publish: PendingPublish): void {
    try {
      this.raw.publish(publish.message);
    } catch (cause) {
      return this.listener.answered(publish, failures.unencodable(publish.message, cause));
    }
    publish.sent = true;
    this.bytes += publish.bytes;
    this.tracker.add(publish);
    this.sent++;
    if (this.proof === 'routed') this.checkpoints.request(publish.options.urgent);
    // The broker has nothing of ours to work on, so this does not wait for the rest of the turn.
    if (this.tracker.size === 1) process.nextTick(this.flush);
  }

  /** Resolves when the broker has accepted everything sent so far. Rejects if the channel closes first. */
  async awaitConfirms(): Promise<void> {
    if (this.tracker.size > 0) await within(CONFIRM_WAIT, this.clear.wait());
    if (this.tracker.size > 0 || this.isClosed) await this.roundTrip();
  }

  /** Sends a publish and resolves when the broker has taken it without a channel error. Call `awaitConfirms` first. */
  async sendAlone(publish: PendingPublish): Promise<void> {
    this.alone = publish;
    this.send(publish);
    await this.roundTrip();
    this.alone = undefined;
  }

  private confirm(sequence: number, multiple: boolean, taken: boolean): void {
    this.tracker.confirm(sequence, multiple, taken);
    this.clear.check();
    this.listener.freed();
  }

  private readonly flush = (): void => this.raw.flush();

  private async checkpoint(): Promise<void> {
    const { sent } = this;
    await this.roundTrip();
    this.confirm(sent, true, true);
  }

  /** A channel handles its frames in order, so any answered call proves that those before it passed. */
  private roundTrip(): Promise<void> {
    return this.raw.prefetch(0);
  }
}
