import { type Origin, recordedOrigin } from '../message/copy.js';
import type { WorkQueue } from '../topology/planner.js';
import type { Incoming } from '../transport/wire.js';
import { Attempt, type AttemptOwner, type Produced, type Request, type Router } from './attempt.js';
import type { Load } from './load.js';
import { ACK, DropMessage, giveUp, type History, type Outcome, outcomeOfFailure, type Retry } from './outcome.js';
import type { Settlement } from './settlement.js';
import type { DeliveryChannel, Unacked } from './source/source.js';
import { type ConsumerSpec, keepsFailures } from './spec.js';

/**
 * Where a delivery is. A closed channel leads from every state to `settled`.
 *
 *     buffered ─▶ handling ─▶ publishing ─▶ awaiting-outcome ─▶ settling ─▶ settled
 *        ▲                                                         │
 *        └────────────────────── retry-wait ◀──────────────────────┘
 *
 * `publishing` is skipped if the attempt produced nothing. An outcome that need not wait for the handler, such as an
 * early `ack()`, leads from `handling` straight to `settling`.
 */
export type JobState =
  'buffered' | 'handling' | 'publishing' | 'awaiting-outcome' | 'settling' | 'retry-wait' | 'settled';

/** What a job needs from its consumer, and what it tells it. */
export interface JobHost {
  readonly spec: ConsumerSpec;
  readonly route: Router;
  readonly load: Load;
  readonly settlement: Settlement;
  /** An attempt has its outcome, which is not carried out yet. */
  decided(attempt: Attempt, outcome: Outcome): void;
  /** The outcome is carried out. */
  settled(attempt: Attempt, outcome: Outcome): void;
  /** The handler threw after its message was acked. */
  threwAfterAck(attempt: Attempt, error: unknown): void;
  /** The handler has returned, and the job is `settled` or in `retry-wait`. Called once for each `start`. */
  attemptEnded(job: Job): void;
  /** The job has left `retry-wait`: it is `buffered` again, or `settled` because its channel closed. */
  retryWaitEnded(job: Job): void;
}

const FIRST_ATTEMPT: History = { attempts: 0, deferrals: 0 };

/** The state machine of one delivery, from its arrival until it is settled. Nothing else changes a delivery's state. */
export class Job implements Unacked, AttemptOwner {
  readonly tag: number;
  readonly bytes: number;
  unacked = false;
  /** How often the broker delivered the message before, without an ack. Only quorum queues count that. */
  readonly deliveryCount: number;
  /** Its `orderBy` key. */
  key: string | undefined = undefined;
  /** When the scheduler took it from the buffer, by `performance.now()`. */
  startedAt = 0;
  private current: JobState = 'buffered';
  private latest: Attempt;
  private readonly origin: Origin | undefined;

  constructor(
    readonly message: Incoming,
    readonly channel: DeliveryChannel,
    private readonly host: JobHost,
  ) {
    this.tag = message.tag;
    this.bytes = message.body.length;
    // On a first delivery the header can only have been copied from another message.
    const count = message.redelivered ? message.properties.headers?.['x-delivery-count'] : 0;
    this.deliveryCount = typeof count === 'number' ? count : 0;
    this.origin = recordedOrigin(message, this.queue.declaration.name);
    this.latest = new Attempt(this, this.origin, this.origin ?? FIRST_ATTEMPT, host.route);
  }

  get state(): JobState {
    return this.current;
  }

  /** The attempt that runs now, ran last, or runs next. */
  get attempt(): Attempt {
    return this.latest;
  }

  get queue(): WorkQueue {
    return this.host.spec.queue;
  }

  get load(): Load {
    return this.host.load;
  }

  get channelClosed(): AbortSignal {
    return this.channel.closed;
  }

  /** Runs the handler's pipeline, and calls `returned` when that has returned. With `refusal`, the attempt fails unrun. */
  start(returned: () => void, refusal?: Error): void {
    const attempt = this.latest;
    attempt.running = true;
    if (this.current === 'settled') return this.pipelineReturned(returned);
    this.current = 'handling';
    let result: Produced | Promise<Produced>;
    try {
      if (refusal) throw refusal;
      result = attempt.handler.run(attempt);
    } catch (error) {
      return this.threw(error, returned);
    }
    if (Array.isArray(result)) return this.succeeded(result, returned);
    (result as Promise<Produced>).then(
      (produced) => this.succeeded(produced, returned),
      (error: unknown) => this.threw(error, returned),
    );
  }

  request(attempt: Attempt, request: Request, error?: unknown): void {
    if (attempt !== this.latest || this.current === 'settled') return;
    if (request === 'result-failed') {
      if (!attempt.hasFailed) attempt.outcome = this.giveUp(error);
    } else if (attempt.outcome) return;
    else if (request === 'time-out') this.fail(error);
    else this.decide(request === 'ack' ? ACK : request === 'retry' ? this.failure(error) : this.giveUp(error));
    this.advance();
  }

  /** Returns a message that has not started to its queue. */
  requeue(): void {
    this.current = 'settled';
    this.channel.reject(this, true);
  }

  /** The channel is closed, so the broker has requeued the message. A handler that still runs keeps its slot. */
  lost(): void {
    this.conclude('settled', { error: this.channelClosed.reason });
  }

  private succeeded(produced: Produced, returned: () => void): void {
    const attempt = this.latest;
    if (this.current === 'handling') {
      if (!attempt.outcome && !attempt.handler.manual) this.decide(ACK);
      if (produced.length > 0 && !attempt.hasFailed) this.publish(produced);
    }
    this.pipelineReturned(returned);
  }

  private threw(error: unknown, returned: () => void): void {
    this.fail(error);
    this.pipelineReturned(returned);
  }

  private pipelineReturned(returned: () => void): void {
    this.latest.running = false;
    if (this.current === 'settled') this.endAttempt();
    else {
      if (this.current === 'handling') this.current = 'awaiting-outcome';
      this.advance();
    }
    returned();
  }

  /** A throw or a timeout. An early ack rules out a retry, but a sender who waits is still told of the failure. */
  private fail(error: unknown): void {
    const attempt = this.latest;
    const { outcome, handler } = attempt;
    if (outcome && outcome !== ACK) return;
    const isOpen = this.current !== 'settled';
    const reply = isOpen && !(error instanceof DropMessage) && handler.failureReply?.(error, attempt);
    if (reply) attempt.outcome = { kind: 'refuse', error, reply };
    else if (outcome) this.host.threwAfterAck(attempt, error);
    else if (isOpen) this.decide(this.failure(error));
  }

  private decide(outcome: Outcome): void {
    this.latest.outcome = outcome;
    this.host.decided(this.latest, outcome);
  }

  private failure(error: unknown): Outcome {
    const { handler, history } = this.latest;
    return outcomeOfFailure(error, handler.retry, history, keepsFailures(this.host.spec));
  }

  private giveUp(error: unknown): Outcome {
    return giveUp(error, keepsFailures(this.host.spec));
  }

  private publish(produced: Produced): void {
    const attempt = this.latest;
    const published = (): void => {
      if (this.current !== 'publishing') return;
      this.current = 'awaiting-outcome';
      this.advance();
    };
    this.current = 'publishing';
    this.host.settlement.publish(attempt, produced, this.isUrgent).then(published, (error: unknown) => {
      attempt.outcome = this.giveUp(error);
      published();
    });
  }

  /** Whether later messages wait until this one is settled: those of its key, or those that the prefetch keeps away. */
  private get isUrgent(): boolean {
    return this.key !== undefined || this.channel.isHalfFull;
  }

  /** Carries out the outcome, if there is one and nothing stands in its way. */
  private advance(): void {
    const { outcome, handler } = this.latest;
    if (!outcome) return;
    // Attempts never overlap, and an ack waits for the messages that the handler may still produce.
    const needsReturn = outcome.kind === 'retry' || (outcome === ACK && handler.produces);
    if (this.current !== 'awaiting-outcome' && (this.current !== 'handling' || needsReturn)) return;

    this.current = 'settling';
    if (outcome.kind === 'ack' || outcome.kind === 'drop') return this.ack(outcome);
    void this.host.settlement.carryOut(this.latest, outcome, this.isUrgent).then((next) => {
      if (this.current !== 'settling' || !next) return;
      if (next.action === 'wait') void this.waitForRetry(next.outcome);
      else if (next.action === 'ack') this.ack(next.outcome);
      else this.reject(next.outcome);
    });
  }

  private ack(outcome: Outcome): void {
    this.channel.ack(this);
    this.host.settled(this.latest, outcome);
    this.conclude('settled', outcome.kind === 'ack' ? undefined : outcome);
  }

  private reject(outcome: Outcome & { error: unknown }): void {
    this.channel.reject(this, false);
    this.host.settled(this.latest, outcome);
    this.conclude('settled', outcome);
  }

  private async waitForRetry(retry: Retry): Promise<void> {
    this.host.settled(this.latest, retry);
    this.conclude('retry-wait', retry);
    await this.host.settlement.wait(retry.delay, this.channelClosed);
    if (this.current === 'retry-wait') {
      this.latest = new Attempt(this, this.origin, retry.history, this.host.route);
      this.current = 'buffered';
    }
    this.host.retryWaitEnded(this);
  }

  private conclude(state: 'settled' | 'retry-wait', failure: { error: unknown } | undefined): void {
    const before = this.current;
    this.current = state;
    if (before === 'buffered' || before === 'retry-wait' || before === 'settled') return;
    this.latest.settled(failure);
    if (!this.latest.running) this.endAttempt();
  }

  private endAttempt(): void {
    this.latest.end();
    this.host.attemptEnded(this);
  }
}
