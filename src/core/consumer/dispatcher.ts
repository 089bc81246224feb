import type { Context } from '../context.js';
import type { Incoming } from '../transport/wire.js';
import { inCleanContext } from '../util/clean-context.js';
import { Admission } from './admission/admission.js';
import { CircuitBreaker } from './admission/circuit-breaker.js';
import { PoisonGuard } from './admission/poison-guard.js';
import type { SuspectQueue } from './admission/suspect-queue.js';
import type { Attempt, Router } from './attempt.js';
import { BatchBuffer } from './buffer/batch-buffer.js';
import type { DeliveryBuffer } from './buffer/delivery-buffer.js';
import { FifoBuffer } from './buffer/fifo-buffer.js';
import { KeyedBuffer } from './buffer/keyed-buffer.js';
import { readOrderKey } from './buffer/order-key.js';
import { Job, type JobHost } from './job.js';
import { Load } from './load.js';
import type { Outcome } from './outcome.js';
import { PrefetchController } from './prefetch/prefetch-controller.js';
import type { Reporter } from './reporter.js';
import { Scheduler } from './scheduler.js';
import type { Settlement } from './settlement.js';
import type { DeliveryChannel, DeliverySource } from './source/source.js';
import type { ConsumerSpec } from './spec.js';

/** What a dispatcher is made of. */
export interface DispatcherParts {
  readonly context: Context;
  readonly spec: ConsumerSpec;
  readonly route: Router;
  readonly source: Pick<DeliverySource, 'prefetch' | 'flush'>;
  readonly settlement: Settlement;
  readonly reporter: Reporter;
  readonly suspects: SuspectQueue;
  /** The wanted prefetch or the breaker has changed. With `requeue`, buffered messages should be requeued. */
  applyPrefetch(requeue: boolean): void;
  /** A message was dead-lettered. This is called before the next message of its key can start. */
  deadLettered(): void;
}

/** Takes one queue's deliveries from their arrival to their handlers. It outlives any channel. */
export class Dispatcher implements JobHost {
  readonly spec: ConsumerSpec;
  readonly route: Router;
  readonly settlement: Settlement;
  readonly load = new Load();
  readonly buffer: DeliveryBuffer;
  readonly admission: Admission;
  readonly prefetch: PrefetchController;
  readonly scheduler: Scheduler;
  private readonly guard: PoisonGuard;

  constructor(private readonly parts: DispatcherParts) {
    const { context, spec, applyPrefetch } = parts;
    const breaker: CircuitBreaker | undefined =
      spec.breaker && new CircuitBreaker(spec.breaker, context.clock, () => applyPrefetch(breaker!.state === 'open'));
    this.spec = spec;
    this.route = parts.route;
    this.settlement = parts.settlement;
    this.guard = new PoisonGuard(spec, this.load, parts.suspects);
    this.buffer = this.createBuffer();
    this.admission = new Admission(spec, this.load, this.guard, breaker);
    this.prefetch = new PrefetchController(spec, this.admission, this.load, this.buffer, applyPrefetch);
    this.scheduler = new Scheduler(this.buffer, this.load, {
      mayStart: () => this.admission.allows(this.prefetch.window),
      start: (jobs) => (this.guard.admit(jobs[0]!) ? this.callAlone(jobs[0]!) : this.call(jobs)),
      // The next handler may block the event loop, so the acks so far go out first.
      turnEnded: () => this.buffer.size > 0 && parts.source.flush(),
    });
  }

  delivered(message: Incoming, channel: DeliveryChannel): void {
    const job = new Job(message, channel, this);
    const { isDiscarding } = channel;
    if ((isDiscarding || this.prefetch.isFlooded(channel.heldBytes)) && this.canRequeue(job)) {
      channel.discard(job.tag);
      if (!isDiscarding) this.parts.applyPrefetch(true);
      return;
    }
    channel.hold(job);
    if (channel.isRequeueing && this.canRequeue(job)) return job.requeue();
    this.buffer.add(job);
    this.scheduler.schedule();
    this.prefetch.arrived(job, this.guard.isSuspect(job));
  }

  /** Requeues the messages that have not started, as far as that cannot make a suspect of a healthy one. */
  requeueBuffered(): void {
    for (const job of this.buffer.extract((waiting) => this.canRequeue(waiting))) job.requeue();
  }

  /** The broker has requeued all that the channel held. Handlers that still run keep their slots. */
  channelClosed(): void {
    this.buffer.extract((job) => job.channelClosed.aborted);
    this.prefetch.stop();
  }

  decided({ handler }: Attempt, outcome: Outcome): void {
    const { breaker } = this.admission;
    if (!breaker || handler.name === undefined) return;
    if (outcome.kind === 'ack') breaker.succeeded();
    else if (outcome.kind === 'retry' || (outcome.kind !== 'refuse' && outcome.retryable)) breaker.failed();
  }

  settled(attempt: Attempt, outcome: Outcome): void {
    this.parts.reporter.settled(attempt, outcome);
    if (outcome.kind === 'dead-letter') this.parts.deadLettered();
  }

  threwAfterAck(attempt: Attempt, error: unknown): void {
    this.parts.reporter.threwAfterAck(attempt, error);
  }

  attemptEnded(job: Job): void {
    const { handler, batch } = job.attempt;
    // A manual handler may return at once and do its work later: what counts is the time until it settles.
    if (handler.manual && (!batch || batch.attempts[0] === job.attempt))
      this.prefetch.measure(batch ? batch.attempts.map(({ owner }) => owner as Job) : [job]);
    if (job.state === 'settled') this.buffer.release?.(job);
    this.scheduler.attemptEnded();
    this.guard.loadFell();
  }

  retryWaitEnded(job: Job): void {
    if (job.state === 'settled') this.buffer.release?.(job);
    else this.buffer.add(job);
    this.scheduler.schedule();
  }

  /** One handler call. Each message's pipeline starts in a clean async context, and the slot is free when all have returned. */
  private call(jobs: readonly Job[], refusal?: Error): void {
    const batch = this.spec.batch && { attempts: jobs.map(({ attempt }) => attempt), state: undefined };
    let running = jobs.length;
    const returned = (): void => {
      if (--running === 0) this.callReturned(jobs);
    };
    const start = (job: Job): void => job.start(returned, refusal);
    for (const job of jobs) {
      job.attempt.batch = batch;
      if (this.spec.atMostOnce) job.channel.ack(job);
      inCleanContext(start, job);
    }
  }

  private callAlone(suspect: Job): void {
    const hasNeighbours = this.parts.source.prefetch !== 1 || this.buffer.size > 0;
    const isOnlyMessage = this.prefetch.isolate();
    if (isOnlyMessage) this.parts.applyPrefetch(hasNeighbours);
    void this.guard.runAlone(suspect, isOnlyMessage, (refusal) => this.call([suspect], refusal));
  }

  private callReturned(jobs: readonly Job[]): void {
    const first = jobs[0]!;
    if (!this.guard.release(first) && !first.attempt.handler.manual) this.prefetch.measure(jobs);
    this.prefetch.slotFreed();
    this.scheduler.callReturned();
    this.guard.loadFell();
  }

  /** At a drain, the close of the channel would requeue the message in any case. */
  private canRequeue(job: Job): boolean {
    return !this.spec.atMostOnce && (this.admission.phase === 'draining' || this.guard.canRequeue(job));
  }

  private createBuffer(): DeliveryBuffer {
    const { batch, orderBy } = this.spec;
    const isSuspect = (job: Job): boolean => this.guard.isSuspect(job);
    if (batch) return new BatchBuffer(batch, this.parts.context.clock, isSuspect, () => this.scheduler.schedule());
    if (!orderBy) return new FifoBuffer();
    return new KeyedBuffer((job) => inCleanContext((attempt) => readOrderKey(attempt, orderBy), job.attempt));
  }
}
