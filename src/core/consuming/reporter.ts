import type { Context } from '../context.js';
import { deadLetterQueueName } from '../topology/declarations.js';
import { formatDuration } from '../util/duration.js';
import { clip, describeError, messageOf } from '../util/text.js';
import type { Job, Verdict } from './job.js';

/** What became of a queue's messages in this process, since it started. */
export interface Outcomes {
  /** Acked after their handler succeeded. */
  handled: number;
  /** Attempts that failed and were scheduled again. */
  retried: number;
  /** Moved to the dead-letter queue. */
  deadLettered: number;
  /** Requests answered with a failure. */
  refused: number;
  /** Gone unhandled; see `DroppedEvent`. */
  dropped: number;
}

/** Counts one queue's outcomes, and tells the log and the event stream about failures. */
export class Reporter {
  readonly outcomes: Outcomes = { handled: 0, retried: 0, deadLettered: 0, refused: 0, dropped: 0 };

  constructor(private readonly context: Context) {}

  settled(job: Job, verdict: Verdict): void {
    if (verdict.kind === 'ack') this.outcomes.handled++;
    else this.failed(job, verdict);
  }

  threwAfterAck(job: Job, error: unknown): void {
    this.context.log.warn(
      `failures after an ack on '${job.delivery.queue}'`,
      `${describe(job)} failed after it was acked, so it is not retried: ${messageOf(error)}`,
    );
  }

  private failed(job: Job, verdict: Verdict & { error: unknown }): void {
    const { context, outcomes } = this;
    const { queue, messageId, attempt } = job.delivery;
    const details = { queue, messageId, attempt, error: verdict.error };
    if (verdict.kind === 'answered') {
      // The responder has logged what the caller is not told.
      outcomes.refused++;
      return context.emit({ type: 'refused', ...details });
    }

    const { message, stack } = describeError(verdict.error);
    if (verdict.kind === 'retry') {
      outcomes.retried++;
      context.log.warn(
        `retries on '${queue}'`,
        `${describe(job)} failed attempt ${attempt}, and is retried in ${formatDuration(verdict.delay)}: ${message}`,
      );
      context.emit({ type: 'retry', ...details, delay: verdict.delay });
    } else if (verdict.kind === 'dead-letter') {
      outcomes.deadLettered++;
      const target = deadLetterQueueName(job.host.nameOnBroker);
      context.log.error(
        `dead letters on '${queue}'`,
        `${describe(job)} is moved to '${target}' after attempt ${attempt}: ${message}`,
        stack,
      );
      context.emit({ type: 'dead-letter', ...details });
    } else {
      outcomes.dropped++;
      context.log.warn(`dropped messages on '${queue}'`, `${describe(job)} is dropped: ${message}`);
      context.emit({ type: 'dropped', ...details });
    }
  }
}

function describe({ delivery: { queue, messageId }, handler }: Job): string {
  return `${messageId ? `Message ${clip(messageId, 80)}` : 'A message'} on '${queue}'${handler ? ` (${handler.name})` : ''}`;
}
