import type { Services } from '../context.js';
import { isRetryable } from '../retry/policy.js';
import { deadLetterQueueName, retryQueueName } from '../topology/declarations.js';
import { ownsDeadLettering } from '../topology/planner.js';
import { ignore, sleep } from '../util/async.js';
import { moveFailed } from './failure-mover.js';
import type { QueueSpec } from './handler.js';
import type { Job, Verdict } from './job.js';
import type { Reporter } from './reporter.js';

/** What a settler tells its consumer. */
export interface SettlerListener {
  /** A handler's attempt succeeded, or failed in a way that a retry could cure. */
  judged(succeeded: boolean): void;
  /** The job waits in this process for its next attempt. */
  suspended(job: Job): void;
  resumed(job: Job): void;
  deadLettered(): void;
  /** The job is settled and its handler has returned. May be called more than once. */
  finished(job: Job): void;
}

/** Thrown for a message that is to be acked without being handled. */
export class Unwanted extends Error {}

const ACK: Verdict = { kind: 'ack' };

/** Decides what becomes of each job, once, and tells the broker only when that is safe. */
export class Settler {
  private readonly keepsFailures: boolean;

  constructor(
    private readonly services: Services,
    private readonly spec: QueueSpec,
    private readonly reporter: Reporter,
    private readonly listener: SettlerListener,
  ) {
    this.keepsFailures = !spec.atMostOnce && spec.queue.declaration.role === 'work';
  }

  ack(job: Job): void {
    this.succeed(job);
    this.advance(job);
  }

  retry(job: Job, error: unknown): void {
    job.verdict ??= this.judge(job, error);
    this.advance(job);
  }

  deadLetter(job: Job, error: unknown): void {
    job.verdict ??= this.giveUp(error);
    this.advance(job);
  }

  /** An attempt failed by a throw or a timeout. A request is answered with the failure; anything else is retried. */
  fail(job: Job, error: unknown): void {
    // An early ack rules out a retry, but the caller of a request is still waiting.
    const answering = (job.verdict ?? ACK) === ACK && !job.settled && job.handler?.answer?.(error, job);
    if (answering) {
      job.verdict = { kind: 'answered', error };
      this.awaitSending(job, answering);
    } else if (job.verdict === ACK) this.reporter.threwAfterAck(job, error);
    else if (!job.settled) job.verdict ??= this.judge(job, error);
    this.advance(job);
  }

  /** The handler threw, or could not be called. */
  threw(job: Job, error: unknown): void {
    job.running = false;
    this.fail(job, error);
  }

  /** The handler returned. */
  returned(job: Job, result: unknown): void {
    const { emit, manual } = job.handler!;
    job.running = false;
    if (!manual) this.succeed(job);
    if (emit && !job.settled && (job.verdict ?? ACK) === ACK) {
      try {
        const sending = emit(result, job);
        if (sending) this.awaitSending(job, sending);
      } catch (error) {
        job.verdict = this.giveUp(error);
      }
    }
    this.advance(job);
  }

  /** The broker has taken the message back. */
  abandon(job: Job): void {
    this.conclude(job, { error: job.lease.reason });
  }

  private succeed(job: Job): void {
    if (job.verdict) return;
    job.verdict = ACK;
    if (!job.settled) this.listener.judged(true);
  }

  private judge(job: Job, error: unknown): Verdict {
    if (error instanceof Unwanted) return { kind: 'drop', error };
    const policy = (job.handler ?? this.spec).retry;
    if (!isRetryable(policy, error)) return this.giveUp(error);
    if (job.handler && !job.settled) this.listener.judged(false);
    const delay = this.keepsFailures ? policy.delays[job.delivery.attempt - 1] : undefined;
    return delay === undefined ? this.giveUp(error) : { kind: 'retry', error, delay };
  }

  private giveUp(error: unknown): Verdict {
    return { kind: this.keepsFailures ? 'dead-letter' : 'drop', error };
  }

  /** The handler has done its work and must not run again, so a result that cannot be sent dead-letters its cause. */
  private awaitSending(job: Job, sending: Promise<unknown>): void {
    job.sending = true;
    sending.then(
      () => {
        job.sending = false;
        this.advance(job);
      },
      (error: unknown) => {
        job.sending = false;
        job.verdict = this.giveUp(error);
        this.advance(job);
      },
    );
  }

  /** Carries out the verdict, once nothing stands in its way. */
  private advance(job: Job): void {
    const { verdict } = job;
    if (job.settled) return job.running ? undefined : this.listener.finished(job);
    if (!verdict || job.sending) return;
    // Attempts never overlap, and an ack waits for the result that is still to come.
    if (job.running && (verdict.kind === 'retry' || (verdict === ACK && job.handler?.emit))) return;

    if (verdict.kind === 'retry' && this.spec.orderBy) void this.retryInPlace(job, verdict);
    else if (verdict.kind === 'retry')
      void this.move(job, retryQueueName(job.host.nameOnBroker, verdict.delay), verdict);
    else if (verdict.kind === 'dead-letter') void this.move(job, deadLetterQueueName(job.host.nameOnBroker), verdict);
    else {
      job.subscription.ack(job);
      this.reporter.settled(job, verdict);
      this.conclude(job, verdict.kind === 'ack' ? undefined : verdict);
    }
  }

  private async move(job: Job, target: string, verdict: Verdict & { error: unknown }): Promise<void> {
    job.sending = true;
    // The caller of a request that is dead-lettered need not wait for its timeout.
    if (verdict.kind === 'dead-letter' && job.handler?.answer)
      await job.handler.answer(verdict.error, job)?.catch(ignore);
    const outcome = await moveFailed(this.services, job, target, verdict.error, ownsDeadLettering(this.spec.queue));
    if (outcome === 'lost') return this.abandon(job);
    const final: Verdict = outcome === 'rejected' ? { kind: 'dead-letter', error: verdict.error } : verdict;
    this.reporter.settled(job, final);
    if (final.kind === 'dead-letter') this.listener.deadLettered();
    this.conclude(job, verdict);
  }

  /** A message that keeps its place in line cannot wait on the broker. */
  private async retryInPlace(job: Job, verdict: Verdict & { kind: 'retry' }): Promise<void> {
    job.sending = true;
    this.reporter.settled(job, verdict);
    this.endTrace(job, verdict);
    this.listener.suspended(job);
    await sleep(verdict.delay, job.lease, this.services.context.clock);
    if (job.settled) return;
    job.renew();
    this.listener.resumed(job);
  }

  private conclude(job: Job, failure: { error: unknown } | undefined): void {
    job.settled = true;
    this.endTrace(job, failure);
    if (!job.running) this.listener.finished(job);
  }

  private endTrace(job: Job, failure: { error: unknown } | undefined): void {
    job.endTrace?.(failure);
    job.endTrace = undefined;
  }
}
