import { setMaxListeners } from 'node:events';
import { setImmediate } from 'node:timers';
import type { Channel, Connection } from '../transport/transport.js';
import type { Incoming } from '../transport/wire.js';
import { Condition, ignore, systemClock } from '../util/async.js';
import { AckJoiner } from './ack-joiner.js';
import type { Job } from './job.js';
import { Resizer } from './resizer.js';

/** What a subscription tells its consumer. */
interface SubscriptionListener {
  delivered(message: Incoming): void;
  /** The broker has been told to send no more: now is the time to give back what was not started. */
  shed(): void;
  /** The channel is gone, and the broker has taken `unsettled` back. */
  ended(unsettled: Job[]): void;
}

/** RabbitMQ has at most this many of a channel's settlements on their way to a quorum queue, and stashes the rest. */
const UNSTASHED_FRAMES = 32;
/** Milliseconds in which a stash reaches the queue. */
const LANDING_TIME = 50;

/** One channel's hold on a queue. Acks belong to their channel, so a job settles only through its own subscription. */
export class Subscription {
  channel!: Channel;
  acks!: AckJoiner<Job>;
  resizer!: Resizer;
  /** Jobs whose signal must abort if the channel is lost. */
  readonly watching = new Set<Job>();
  heldBytes = 0;
  /** Holds when every delivery is settled. */
  readonly empty = new Condition(() => this.acks.size === 0);
  private readonly ending = new AbortController();
  /** Aborts, with the cause as its reason, when the channel is gone. */
  readonly ended = this.ending.signal;
  private open = true;
  private flushScheduled = false;
  private withholding = false;
  private framesLanded = 0;
  private work: Promise<void> = Promise.resolve();

  constructor(
    private readonly queue: string,
    private readonly isQuorum: boolean,
    private readonly listener: SubscriptionListener,
  ) {
    setMaxListeners(0, this.ended);
  }

  async attach(connection: Connection): Promise<void> {
    const { listener } = this;
    this.channel = await connection.openChannel({
      delivered: (message) => this.open && listener.delivered(message),
      closed: (error) => this.end(error),
      // The broker may revive a consumer that it cancelled, so the whole channel is replaced.
      cancelled: () =>
        void this.close(new Error('The broker cancelled the consumer; its queue may have been deleted.')),
    });
    this.acks = new AckJoiner(this.channel);
    this.resizer = new Resizer(this, this.queue, this.isQuorum && connection.resumesConsumers === true, listener.shed);
  }

  /** Moves to a new prefetch, where 0 stops consuming. Never rejects: a failure ends the subscription. */
  resize(prefetch: number, shed = false): Promise<void> {
    this.resizer.want(prefetch, shed);
    return this.enqueue(() => this.resizer.reconcile());
  }

  /** Resolves when the broker has seen every ack and resize so far. */
  sync(): Promise<void> {
    return this.enqueue(() => {
      this.flush();
      return this.channel.prefetch(this.resizer.prefetch);
    });
  }

  /** Whether half of the prefetch or more is unsettled, so that a late ack would soon keep the next message away. */
  get isHalfFull(): boolean {
    return 2 * this.acks.size >= this.resizer.prefetch;
  }

  hold(job: Job): void {
    this.acks.add(job);
    this.heldBytes += job.message.body.length;
  }

  /** Goes out with the others of this turn of the event loop. */
  ack(job: Job): void {
    if (!this.acks.ack(job)) return;
    this.heldBytes -= job.message.body.length;
    if (this.flushScheduled) return;
    this.flushScheduled = true;
    setImmediate(this.endTurn);
  }

  reject(job: Job, requeue: boolean): void {
    if (this.acks.reject(job, requeue)) this.heldBytes -= job.message.body.length;
  }

  /** Writes the acks so far to the socket. */
  flush(): void {
    if (!this.withholding) this.acks.flush();
    this.channel.flush();
  }

  /** Sends the acks so far, and then holds back later ones, or no longer does. */
  withholdAcks(withholding: boolean): void {
    this.withholding = false;
    this.flush();
    this.withholding = withholding;
  }

  /** Gives a burst of settlements time to reach the queue. AMQP does not confirm them, and a close drops the stash. */
  async letFramesLand(): Promise<void> {
    const burst = this.acks.frames - this.framesLanded;
    this.framesLanded = this.acks.frames;
    if (!this.isQuorum || burst < UNSTASHED_FRAMES) return;
    await this.channel.checkQueue(this.queue);
    await new Promise<void>((resolve) => systemClock.after(LANDING_TIME, resolve));
  }

  /** Sends the last acks and closes the channel, which returns everything unsettled to the queue. Never rejects. */
  async close(reason: Error): Promise<void> {
    this.withholdAcks(false);
    this.end(reason);
    await this.letFramesLand().catch(ignore);
    await this.channel.close();
  }

  /** The write follows those of this turn's publishes: an ack that reaches a queue first makes them wait for its sync. */
  private readonly endTurn = (): void => {
    this.flushScheduled = false;
    if (!this.withholding) this.acks.flush();
    this.empty.check();
  };

  private enqueue(step: () => Promise<void>): Promise<void> {
    return (this.work = this.work
      .then(() => (this.open ? step() : undefined))
      .catch((error: Error) => void this.close(error)));
  }

  private end(reason: Error): void {
    if (!this.open) return;
    this.open = false;
    this.resizer?.want(0, false);
    this.ending.abort(reason);
    this.listener.ended(this.acks.abandon());
    this.empty.check();
    for (const job of [...this.watching]) job.abort(reason);
    this.watching.clear();
  }
}
