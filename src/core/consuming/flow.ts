import { performance } from 'node:perf_hooks';
import { IN_FLIGHT } from '../publishing/confirm-line.js';
import { systemClock } from '../util/async.js';
import type { Dispatcher } from './dispatcher.js';
import type { QueueSpec } from './handler.js';
import type { Job } from './job.js';
import { MAX_PREFETCH } from './options.js';
import { FLOOD_BYTES, PrefetchWindow } from './prefetch-window.js';

/** Messages that have waited this many milliseconds without any starting go back to the other workers. */
const STALL = 100;
/** Where the window cannot follow and nobody competes for the messages, it is fixed at about this. */
const UNRIVALLED_PREFETCH = 64;

/**
 * Whether cancelling the consumer is harmless. It hands a single-active queue to another process and deletes an
 * auto-delete one, and of a queue that is used as it is, only its options can tell.
 */
export function isCancellable({ queue: { options, declaration } }: QueueSpec): boolean {
  if (!declaration.declare) return options.singleActive === false && options.autoDelete === false;
  return (
    !declaration.autoDelete && !declaration.arguments['x-single-active-consumer'] && !declaration.arguments['x-expires']
  );
}

/** Decides how many messages a consumer asks for: fair dispatch. */
export class Flow {
  /** Set if the prefetch follows the handlers. */
  private readonly window: PrefetchWindow | undefined;
  private readonly fixed: number;
  /** Whether it may ask for fewer messages for a while, to keep them from harm. That holds for a fixed prefetch too. */
  private readonly canNarrow: boolean;
  /** One message at a time, for as long as the next may be one that crashes the process. */
  private wary = false;
  /** None until a handler returns, because a new consumer would get messages only to make them wait. */
  private stalled = false;
  /** A resumed consumer gets nothing while it holds its prefetch, so it need not stay away. */
  private canResume = false;
  private cancelWatch: (() => void) | undefined;

  constructor(
    private readonly spec: QueueSpec,
    private readonly dispatcher: Dispatcher,
    /** `prefetch` has changed. With `shed`, what has not started should be given back. */
    private readonly changed: (shed: boolean) => void,
  ) {
    const { prefetch, concurrency, batch, atMostOnce, queue } = spec;
    const floor = concurrency * (batch?.size ?? 1);
    const unrivalled = atMostOnce || queue.declaration.arguments['x-single-active-consumer'];
    this.fixed =
      prefetch !== 'auto'
        ? prefetch
        : unrivalled
          ? Math.min(Math.max(UNRIVALLED_PREFETCH, floor * (batch ? 2 : 8)), MAX_PREFETCH)
          : floor;
    this.canNarrow = !atMostOnce && isCancellable(spec);
    // Results beyond those in flight would only wait in the outbox, long enough to burden the garbage collector.
    const most = spec.publishes ? IN_FLIGHT.messages : undefined;
    if (prefetch === 'auto' && this.canNarrow) this.window = new PrefetchWindow(floor, concurrency, most);
  }

  get prefetch(): number {
    return this.stalled ? 0 : this.wary ? 1 : this.size;
  }

  /** The prefetch in ordinary times. A resize can bring a few more messages than this, but they wait their turn. */
  get size(): number {
    return this.window?.size ?? this.fixed;
  }

  /** Starts afresh on a new channel. A backlog may begin with the message that killed the last process. */
  async restart(canResume: boolean, hasBacklog: () => Promise<boolean>): Promise<void> {
    this.canResume = canResume;
    this.window?.collapse();
    this.stalled = this.canNarrow && this.dispatcher.isFull;
    this.wary = this.canNarrow && this.fixed > 1 && (await hasBacklog());
  }

  /** A message has arrived, and what could start has started. */
  arrived(job: Job, isSuspect: boolean): void {
    if (this.wary && !isSuspect) {
      this.wary = false;
      this.changed(false);
    }
    const { window } = this;
    if (!window) return;
    if (window.fit(job.subscription.heldBytes, job.message.body.length)) this.changed(true);
    if (!this.cancelWatch && window.isWide && this.dispatcher.lane.size > 0) this.watch();
  }

  /** Whether the consumer holds too many bytes, and enough messages to supply every handler call. */
  isFlooded(heldBytes: number): boolean {
    return heldBytes > FLOOD_BYTES && this.window !== undefined && this.dispatcher.lane.size >= this.window.floor;
  }

  /** A suspect is about to run. Returns whether it can be the only message that this consumer holds. */
  isolate(): boolean {
    this.window?.collapse();
    return (this.wary = this.canNarrow);
  }

  /** A handler has done its work on a job, or on the batch that it leads. */
  measure(job: Job): void {
    const { window, dispatcher } = this;
    if (!window) return;
    const now = performance.now();
    // A handler that blocks the event loop has also kept the watch from firing.
    if (now - dispatcher.lastStart >= STALL && this.hoards) {
      window.collapse();
      return this.changed(true);
    }
    let changed = false;
    if (!job.batch) changed = window.record(now - job.startedAt, job.message.body.length);
    else
      for (const { message } of job.batch)
        changed = window.record((now - job.startedAt) / job.batch.length, message.body.length) || changed;
    if (changed) this.changed(dispatcher.lane.size > 5 * window.size);
  }

  /** A handler has returned, so there is room for a message. */
  released(): void {
    if (!this.stalled) return;
    this.stalled = false;
    this.changed(false);
  }

  stop(): void {
    this.cancelWatch?.();
    this.cancelWatch = undefined;
  }

  /** Whether it holds messages that another worker could be handling. */
  private get hoards(): boolean {
    return this.window!.isWide && this.dispatcher.lane.size > 0 && this.spec.queue.declaration.role === 'work';
  }

  private watch(): void {
    const { dispatcher } = this;
    const waited = dispatcher.isFull ? performance.now() - dispatcher.lastStart : 0;
    this.cancelWatch = undefined;
    if (!this.hoards) return;
    if (waited < STALL) {
      this.cancelWatch = systemClock.after(STALL - waited, () => this.watch());
    } else {
      this.window!.collapse();
      this.stalled = !this.canResume;
      this.changed(true);
    }
  }
}
