import type { Channel, ChannelListener } from '../../transport/transport.js';
import { Condition, ignore, within } from '../../util/async.js';
import { Checkpoints } from './checkpoints.js';
import { ConfirmTracker } from './confirm-tracker.js';
import { failures } from '../failures.js';
import type { PendingPublish } from './pending-publish.js';
import type { PublishingConnection } from './publishing-connection.js';
import { IN_FLIGHT } from './sink.js';

/** What a confirm channel tells its group. */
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
/** RabbitMQ gives a channel credit for at least 200 messages, so this many behind a stalled one cannot block the connection. */
const WITHIN_CREDIT = 128;
/** After this many addresses were tried on a channel, an election is taken to be over for the others too. */
const MOST_TRIALS = 64;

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
  /** Its oldest publish has long had no answer. */
  isStalled = false;
  private connection!: PublishingConnection;
  /** In flight here, and since handed to another channel. */
  private readonly withdrawn = new Set<PendingPublish>();
  private readonly tried = new Set<string>();
  private probe: Promise<void> | undefined;
  private bytes = 0;
  private isClosed = false;
  private sent = 0;
  private readonly checkpoints = new Checkpoints(() => this.checkpoint());
  private readonly clear = new Condition(() => this.isClosed || this.tracker.size === 0);
  private readonly tracker = new ConfirmTracker<PendingPublish>((publish, outcome) => {
    this.bytes -= publish.bytes;
    if (this.withdrawn.size > 0 && this.withdrawn.delete(publish)) return;
    this.listener.answered(publish, outcome === 'taken' ? undefined : failures[outcome](publish.message));
  });

  constructor(
    private readonly listener: ConfirmListener,
    private readonly proof: Proof,
  ) {}

  async open(connection: PublishingConnection): Promise<void> {
    const { listener, tracker } = this;
    this.connection = connection;
    this.raw = await connection.raw.openChannel(
      {
        delivered: listener.delivered,
        returned: (message) => tracker.returned(message),
        confirmed: (sequence, multiple, taken) => this.confirm(sequence, multiple, taken),
        closed: (error) => {
          this.ended();
          listener.closed(error, this.unconfirmed());
        },
      },
      this.proof === 'stored',
    );
    connection.channels.add(this);
  }

  /** Closes the channel, and gives up what is in flight. */
  async close(): Promise<void> {
    await this.raw.close();
    this.ended();
  }

  /** The first publish that is in flight. */
  get oldest(): PendingPublish | undefined {
    return this.withdrawn.size === 0 ? this.tracker.oldest : this.unconfirmed()[0];
  }

  get keepsNacking(): boolean {
    return this.connection.raw.keepsNacking === true;
  }

  get mayBlockConnection(): boolean {
    return this.isStalled && this.tracker.span > WITHIN_CREDIT;
  }

  /** With `withinCredit`, it sends no more than the broker reads even if a queue stalls. */
  hasRoom(withinCredit: boolean): boolean {
    if (withinCredit && this.tracker.span >= WITHIN_CREDIT) return false;
    return this.tracker.size < IN_FLIGHT.messages && this.bytes < IN_FLIGHT.bytes;
  }

  /** The publishes in flight. */
  unconfirmed(): PendingPublish[] {
    const all = this.tracker.unconfirmed();
    return this.withdrawn.size === 0 ? all : all.filter((publish) => !this.withdrawn.has(publish));
  }

  /** Takes back the publishes in flight that pass `test`. The broker may still store them, but its answers are ignored. */
  withdraw(test: (publish: PendingPublish) => boolean): PendingPublish[] {
    const taken = this.unconfirmed().filter(test);
    for (const publish of taken) this.withdrawn.add(publish);
    return taken;
  }

  /** Resolves with whether the broker has read all that was sent on the channel. */
  isRead(): Promise<boolean> {
    this.probe ??= this.roundTrip()
      .catch(ignore)
      .finally(() => (this.probe = undefined));
    return this.connection.expectAnswer(this.probe, this);
  }

  /** Whether `awaitTrial` is still due for the address. */
  isUntried(address: string): boolean {
    return this.tried.size < MOST_TRIALS && !this.tried.has(address);
  }

  /** Waits for the answer to the first message for an address, which was sent alone. */
  async awaitTrial(address: string): Promise<void> {
    this.tried.add(address);
    await within(CONFIRM_WAIT, this.clear.wait());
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

  private ended(): void {
    this.isClosed = true;
    this.connection.channels.delete(this);
    this.clear.check();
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
