import type { Channel, ChannelListener, Connection } from '../transport/transport.js';
import { Condition, within } from '../util/async.js';
import { Checkpoints } from './checkpoints.js';
import { ConfirmTracker } from './confirm-tracker.js';
import { failures } from './failures.js';
import type { Parcel } from './parcel.js';

/** What a line tells its outbox. */
interface LineListener extends Pick<ChannelListener, 'delivered'> {
  /** The broker answered for a parcel, or it could not be encoded. */
  decided(parcel: Parcel, error?: Error): void;
  /** There is room again. */
  freed(): void;
  /** The channel is gone, and nobody knows what became of `unconfirmed`. */
  broke(error: Error, unconfirmed: Parcel[]): void;
}

/**
 * The most that is written but unconfirmed. It bounds the socket's buffer, and the duplicates after a lost link. With
 * more under way, the broker also throttles the connection and takes fewer.
 */
export const IN_FLIGHT = { messages: 1024, bytes: 8 * 1024 * 1024 } as const;

/** How long a message that travels alone waits for the confirms before it. A stalled queue must not hold it for ever. */
const CLEARING_TIME = 1000;

/**
 * What makes a message count as taken. `stored`: the broker's confirm. `routed`: the answer to any later call on the
 * channel, which proves that the broker has routed or returned it, and serves many messages at once. That is all that
 * a confirm would prove of a message which no queue stores.
 */
export type Proof = 'stored' | 'routed';

/** One channel and the parcels in flight on it. */
export class ConfirmLine {
  channel!: Channel;
  /** The parcel that the broker is looking at alone: an objection now can only be to it. */
  alone: Parcel | undefined;
  private bytes = 0;
  private broken = false;
  private sent = 0;
  private readonly checkpoints = new Checkpoints(() => this.checkpoint());
  private readonly clear = new Condition(() => this.broken || this.tracker.size === 0);
  private readonly tracker = new ConfirmTracker<Parcel>((parcel, outcome) => {
    this.bytes -= parcel.bytes;
    this.listener.decided(parcel, outcome === 'taken' ? undefined : failures[outcome](parcel.message));
  });

  constructor(
    private readonly listener: LineListener,
    private readonly proof: Proof,
  ) {}

  async open(connection: Connection): Promise<void> {
    const { listener, tracker } = this;
    this.channel = await connection.openChannel(
      {
        delivered: listener.delivered,
        returned: (message) => tracker.returned(message),
        confirmed: (sequence, multiple, taken) => this.confirm(sequence, multiple, taken),
        closed: (error) => {
          this.broken = true;
          this.clear.check();
          listener.broke(error, tracker.unconfirmed());
        },
      },
      this.proof === 'stored',
    );
  }

  get hasRoom(): boolean {
    return this.tracker.size < IN_FLIGHT.messages && this.bytes < IN_FLIGHT.bytes;
  }

  /** The parcels in flight. */
  unconfirmed(): Parcel[] {
    return this.tracker.unconfirmed();
  }

  send(parcel: Parcel): void {
    try {
      this.channel.publish(parcel.message);
    } catch (cause) {
      return this.listener.decided(parcel, failures.unencodable(parcel.message, cause));
    }
    parcel.sent = true;
    this.bytes += parcel.bytes;
    this.tracker.add(parcel);
    this.sent++;
    if (this.proof === 'routed') this.checkpoints.request(parcel.terms.urgent);
    // The broker has nothing of ours to work on, so this does not wait for the rest of the turn.
    if (this.tracker.size === 1) process.nextTick(this.flush);
  }

  /** Resolves when the broker has accepted everything sent so far. Rejects if the line breaks first. */
  async settleDown(): Promise<void> {
    if (this.tracker.size > 0) await within(CLEARING_TIME, this.clear.wait());
    if (this.tracker.size > 0 || this.broken) await this.roundTrip();
  }

  /** Sends a parcel and resolves when the broker has looked at it without objecting. Call `settleDown` first. */
  async sendAlone(parcel: Parcel): Promise<void> {
    this.alone = parcel;
    this.send(parcel);
    await this.roundTrip();
    this.alone = undefined;
  }

  private confirm(sequence: number, multiple: boolean, taken: boolean): void {
    this.tracker.confirm(sequence, multiple, taken);
    this.clear.check();
    this.listener.freed();
  }

  private readonly flush = (): void => this.channel.flush();

  private async checkpoint(): Promise<void> {
    const { sent } = this;
    await this.roundTrip();
    this.confirm(sent, true, true);
  }

  /** A channel handles its frames in order, so any answered call proves that those before it passed. */
  private roundTrip(): Promise<void> {
    return this.channel.prefetch(0);
  }
}
