import type { Connector } from '../../connection/connector.js';
import type { Session } from '../../connection/session.js';
import type { TopologyManager } from '../../connection/topology-manager.js';
import type { Context } from '../../context.js';
import { nameOnConnection } from '../../topology/declare.js';
import type { WorkQueue } from '../../topology/planner.js';
import { backoff, sleep, systemClock } from '../../util/async.js';
import { messageOf } from '../../util/text.js';
import type { DeliverySource, SourceListener } from './source.js';
import { Subscription } from './subscription.js';

/** What consuming a queue takes. */
export interface SourceServices {
  readonly context: Context;
  readonly connector: Connector;
  readonly topology: Pick<TopologyManager, 'repair'>;
}

/** A subscription that ends sooner than this many milliseconds does not reset the backoff. */
const STABLE_AFTER = 1000;

/** Keeps one queue consumed. One way of subscribing serves start-up, reconnects and the broker's cancels. */
export class QueueSource implements DeliverySource {
  problem: string | undefined;
  private subscription: Subscription | undefined;
  private subscribing: Promise<unknown> | undefined;
  /** Set from `start` until `stop`. */
  private running: AbortController | undefined;
  private failures = 0;
  private recoveries = 0;
  private subscribedAt = 0;
  private lostAt: number | undefined;

  constructor(
    private readonly services: SourceServices,
    private readonly queue: WorkQueue,
    private readonly listener: SourceListener,
  ) {
    services.connector.onChange(() => this.keepSubscribed());
  }

  get isSubscribed(): boolean {
    return this.subscription !== undefined && !this.subscribing;
  }

  get prefetch(): number {
    return this.subscription?.resizer.prefetch ?? 0;
  }

  async start(): Promise<unknown> {
    this.running ??= new AbortController();
    this.keepSubscribed();
    return this.subscribing;
  }

  setPrefetch(prefetch: number, requeue: boolean): Promise<void> | undefined {
    return this.subscription?.resize(prefetch, requeue);
  }

  flush(): void {
    this.subscription?.flush();
  }

  stop(): void {
    this.running?.abort();
    this.running = undefined;
  }

  async close(reason: Error): Promise<void> {
    await this.subscription?.close(reason);
  }

  private keepSubscribed(): void {
    const { session } = this.services.connector;
    if (!session || !this.running || this.subscription || this.subscribing) return;
    this.subscribing = this.subscribe(session).then((failure) => {
      this.subscribing = undefined;
      this.listener.changed();
      // The channel can also close between the last step of subscribing and this one.
      if (!this.subscription) void this.recover(session);
      return failure;
    });
  }

  /** Resolves with the failure, if there was one. */
  private async subscribe(session: Session): Promise<unknown> {
    const { listener } = this;
    const { declaration, options } = this.queue;
    const name = nameOnConnection(declaration, session.id);
    // For a queue that Warren does not declare, only its options can tell the type.
    const isQuorum = (declaration.declare ? declaration.arguments['x-queue-type'] : options.type) === 'quorum';
    const subscription = new Subscription(name, isQuorum, {
      delivered: listener.delivered,
      requeueBuffered: listener.requeueBuffered,
      closed: () => this.lose(subscription, session),
    });
    try {
      await subscription.attach(session.control);
      await listener.opened({
        canResume: subscription.resizer.canResume,
        hasBacklog: async () => (await subscription.channel.checkQueue(name)).messages > 0,
      });
      if (!this.running) return void (await subscription.close(new Error('The consumer was stopped.')));
      subscription.closed.throwIfAborted();
      this.subscription = subscription;
      await listener.subscribed();
      subscription.closed.throwIfAborted();
    } catch (error) {
      this.problem = messageOf(error);
      return error;
    }
    this.subscribedAt = systemClock.now();
    this.reportGap();
    return undefined;
  }

  private lose(subscription: Subscription, session: Session): void {
    if (this.subscription === subscription) this.subscription = undefined;
    this.lostAt ??= systemClock.now();
    this.problem = messageOf(subscription.closed.reason);
    this.listener.closed();
    this.listener.changed();
    if (!this.subscribing) void this.recover(session);
  }

  /** Subscribes again after the loss of the channel alone. After the loss of a whole session, the next session does. */
  private async recover(session: Session): Promise<void> {
    if (!this.running) return;
    const { signal } = this.running;
    const recovery = ++this.recoveries;
    const wasStable = this.subscribedAt > 0 && systemClock.now() - this.subscribedAt > STABLE_AFTER;
    this.failures = wasStable ? 0 : this.failures + 1;
    this.subscribedAt = 0;
    // A connection reports its loss after its channels do.
    await sleep(0, signal);
    if (!session.ended.aborted && !signal.aborted) {
      this.services.context.log.warn(
        'interrupted consumers',
        `The consumer of '${this.queue.name}' was interrupted, and will start again. ${this.problem}`,
      );
      await sleep(backoff(this.failures), signal);
      if (!signal.aborted) await this.services.topology.repair();
    }
    // A reconnect subscribes without waiting for this. If that failed too, its own recovery has taken over.
    if (recovery === this.recoveries) this.keepSubscribed();
  }

  private reportGap(): void {
    const { lostAt } = this;
    this.lostAt = undefined;
    if (lostAt === undefined || this.queue.declaration.role !== 'temporary') return;
    const { context } = this.services;
    const [queue, duration] = [this.queue.name, systemClock.now() - lostAt];
    context.log.warn(
      'gaps in temporary queues',
      `The temporary queue '${queue}' is back after ${duration} ms, and missed what was published meanwhile.`,
    );
    context.emit({ type: 'gap', queue, duration });
  }
}
