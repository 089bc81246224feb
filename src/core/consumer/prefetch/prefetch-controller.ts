import { performance } from 'node:perf_hooks';
import { IN_FLIGHT } from '../../publisher/sink/sink.js';
import { systemClock } from '../../util/async.js';
import type { Admission } from '../admission/admission.js';
import type { DeliveryBuffer } from '../buffer/delivery-buffer.js';
import type { Job } from '../job.js';
import type { Load } from '../load.js';
import { type ConsumerSpec, isCancellable, MAX_PREFETCH } from '../spec.js';
import { AdaptiveWindow, FLOOD_BYTES } from './adaptive-window.js';

/** Messages that have waited this many milliseconds without any starting are requeued for the other workers. */
const STALL = 100;
/** Where the prefetch cannot adapt and no other consumer competes for the messages, it is fixed at about this. */
const SOLE_CONSUMER_PREFETCH = 64;

/** The one place that decides how many messages a consumer asks for. */
export class PrefetchController {
  /** Set if the prefetch follows the speed of the handlers. */
  private readonly adaptive: AdaptiveWindow | undefined;
  private readonly fixed: number;
  private readonly cancellable: boolean;
  /** Whether the consumer may ask for fewer messages for a while. That holds for a numeric prefetch too. */
  private readonly canShrink: boolean;
  /** One message at a time, for as long as the next may be one that crashes the process. */
  private probing = false;
  /** No message until a handler returns, because a new consumer would get messages only to make them wait. */
  private stalled = false;
  /** A resumed consumer gets nothing while it holds its prefetch, so it need not stay cancelled. */
  private canResume = false;
  private cancelStallTimer: (() => void) | undefined;

  constructor(
    private readonly spec: ConsumerSpec,
    private readonly admission: Admission,
    private readonly load: Load,
    private readonly buffer: Pick<DeliveryBuffer, 'size'>,
    /** The wanted prefetch has changed. With `requeue`, the messages that have not started should be requeued. */
    private readonly changed: (requeue: boolean) => void,
  ) {
    const { prefetch, concurrency, batch, atMostOnce, queue } = spec;
    const floor = concurrency * (batch?.size ?? 1);
    const isSoleConsumer = atMostOnce || queue.declaration.arguments['x-single-active-consumer'];
    const wide = Math.min(Math.max(SOLE_CONSUMER_PREFETCH, floor * (batch ? 2 : 8)), MAX_PREFETCH);
    this.fixed = prefetch !== 'auto' ? prefetch : isSoleConsumer ? wide : floor;
    this.cancellable = isCancellable(spec);
    this.canShrink = !atMostOnce && this.cancellable;
    // Results beyond those in flight would only wait in the publisher, long enough to burden the garbage collector.
    const most = spec.publishes ? IN_FLIGHT.messages : undefined;
    if (prefetch === 'auto' && this.canShrink) this.adaptive = new AdaptiveWindow(floor, concurrency, most);
  }

  /** The prefetch in ordinary times. */
  get window(): number {
    return this.adaptive?.size ?? this.fixed;
  }

  get mayCancel(): boolean {
    return this.cancellable || (this.admission.phase === 'draining' && this.spec.atMostOnce === true);
  }

  /** The prefetch to ask for now, where 0 cancels the consumer. `undefined` leaves it as it is, where a cancel would do harm. */
  get wanted(): number | undefined {
    const { admission, mayCancel } = this;
    if (admission.isClosed) return mayCancel ? 0 : undefined;
    if (admission.isProbing && mayCancel) return 1;
    return this.stalled ? 0 : this.probing ? 1 : this.window;
  }

  /** Starts afresh on a new channel. A backlog may begin with the message that crashed the last process. */
  async restart(canResume: boolean, hasBacklog: () => Promise<boolean>): Promise<void> {
    this.canResume = canResume;
    this.adaptive?.reset();
    this.stalled = this.canShrink && !this.admission.hasFreeSlot;
    this.probing = this.canShrink && this.fixed > 1 && (await hasBacklog());
  }

  /** A message has arrived, and what could start has started. */
  arrived(job: Job, isSuspect: boolean): void {
    if (this.probing && !isSuspect) {
      this.probing = false;
      this.changed(false);
    }
    const { adaptive } = this;
    if (!adaptive) return;
    if (adaptive.fit(job.channel.heldBytes, job.bytes)) this.changed(true);
    if (!this.cancelStallTimer && adaptive.isWide && this.buffer.size > 0) this.watchForStall();
  }

  /** Whether the consumer holds too many bytes, and enough messages to supply every handler call. */
  isFlooded(heldBytes: number): boolean {
    return heldBytes > FLOOD_BYTES && this.adaptive !== undefined && this.buffer.size >= this.adaptive.floor;
  }

  /** A suspect is about to run. Returns whether it can be the only message that this consumer holds. */
  isolate(): boolean {
    this.adaptive?.reset();
    return (this.probing = this.canShrink);
  }

  /** A handler has done its work on these jobs. */
  measure(jobs: readonly Job[]): void {
    const { adaptive } = this;
    if (!adaptive) return;
    const now = performance.now();
    // A handler that blocks the event loop has also kept the stall timer from firing.
    if (now - this.load.lastStart >= STALL && this.isOverPrefetched) {
      adaptive.reset();
      return this.changed(true);
    }
    const each = (now - jobs[0]!.startedAt) / jobs.length;
    let changed = false;
    for (const { bytes } of jobs) changed = adaptive.record(each, bytes) || changed;
    if (changed) this.changed(this.buffer.size > 5 * adaptive.size);
  }

  /** A handler has returned, so there is room for a message. */
  slotFreed(): void {
    if (!this.stalled) return;
    this.stalled = false;
    this.changed(false);
  }

  stop(): void {
    this.cancelStallTimer?.();
    this.cancelStallTimer = undefined;
  }

  /** Whether the consumer holds messages that another worker could be handling. */
  private get isOverPrefetched(): boolean {
    return this.adaptive!.isWide && this.buffer.size > 0 && this.spec.queue.declaration.role === 'work';
  }

  private watchForStall(): void {
    const waited = this.admission.hasFreeSlot ? 0 : performance.now() - this.load.lastStart;
    this.cancelStallTimer = undefined;
    if (!this.isOverPrefetched) return;
    if (waited < STALL) {
      this.cancelStallTimer = systemClock.after(STALL - waited, () => this.watchForStall());
    } else {
      this.adaptive!.reset();
      this.stalled = !this.canResume;
      this.changed(true);
    }
  }
}
