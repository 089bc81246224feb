import type { Step } from '../../core/consumer/pipeline.js';
import type { BatchStep } from '../../core/consumer/steps/batch.js';
import type { Log } from '../../core/log.js';
import type { Delivery } from '../../core/message/delivery.js';
import type { PublishStep } from '../../core/publisher/publish-pipeline.js';
import { ignore } from '../../core/util/async.js';
import { messageOf } from '../../core/util/text.js';
import type { EndTrace, Tracer } from './tracer.js';

/** A tracer as steps of both pipelines. If the tracer throws, that is logged and the message goes on untraced. */
export class Tracing {
  constructor(
    private readonly tracer: Tracer,
    private readonly log: Log,
  ) {}

  readonly publishStep: PublishStep = (message) => {
    try {
      const end = this.guarded(this.tracer.sending(message, message.kind));
      message.onSettled = (error) => end(error === undefined ? undefined : { error });
    } catch (error) {
      this.report(error);
    }
  };

  readonly consumeStep: Step = (attempt, next) =>
    this.handling([attempt.delivery], (end) => {
      attempt.onSettled(end);
      return next(attempt);
    });

  readonly batchStep: BatchStep = (attempts, next) =>
    this.handling(
      attempts.map(({ delivery }) => delivery),
      async (end) => {
        try {
          await next(attempts);
        } catch (error) {
          end({ error });
          throw error;
        }
        end();
      },
    );

  private handling<R>(deliveries: readonly Delivery[], run: (end: EndTrace) => R): R {
    // A failure of `run` passes the tracer as a value, so whatever is caught here is the tracer's own.
    let outcome: { value: R } | { error: unknown } | undefined;
    try {
      this.tracer.handling(deliveries, (end) => {
        try {
          outcome = { value: run(this.guarded(end)) };
        } catch (error) {
          outcome = { error };
        }
      });
    } catch (error) {
      this.report(error);
    }
    if (!outcome) return run(ignore);
    if ('error' in outcome) throw outcome.error;
    return outcome.value;
  }

  private guarded(end: EndTrace): EndTrace {
    return (failure) => {
      try {
        end(failure);
      } catch (error) {
        this.report(error);
      }
    };
  }

  private report(error: unknown): void {
    this.log.warn('failures of the tracer', `The tracer threw, so a message is not traced: ${messageOf(error)}`);
  }
}
