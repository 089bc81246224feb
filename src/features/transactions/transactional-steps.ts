import type { Attempt, Produced } from '../../core/consumer/attempt.js';
import { NOTHING_PRODUCED, type Step } from '../../core/consumer/pipeline.js';
import type { BatchStep } from '../../core/consumer/steps/batch.js';
import { andThen } from '../../core/util/async.js';
import { inboxKey, type KeyOf } from './inbox/inbox-key.js';
import type { StoredReply } from './inbox/inbox.js';
import type { TransactionalOptions } from './options.js';
import type { TransactionRunner, UnitOfWork } from './transaction-runner.js';

/** What a transactional handler brings. */
export interface TransactionalHandler extends TransactionalOptions {
  readonly keyOf: KeyOf | undefined;
  /** For a handler that answers requests. */
  readonly repeatReply: ((attempt: Attempt, reply: StoredReply | undefined) => Produced) | undefined;
}

/** The steps that make one handler transactional. */
export class TransactionalSteps {
  private readonly keys = new WeakMap<Attempt, string>();
  /** The attempts whose latest transaction did not commit. */
  private readonly failures = new WeakMap<Attempt, unknown>();

  constructor(
    private readonly runner: TransactionRunner,
    private readonly vhost: string,
    private readonly handler: TransactionalHandler,
  ) {}

  /** The step around the middleware. It fails an attempt whose transaction failed, even if middleware caught the error. */
  readonly requireCommit: Step = (attempt, next) =>
    andThen(next(attempt), (produced) => {
      if (this.failures.has(attempt)) throw this.failures.get(attempt);
      return produced;
    });

  /** The step that runs the rest of the pipeline in a transaction. */
  readonly transact: Step = (attempt, next) => {
    const { isolation, repeatReply } = this.handler;
    return this.run({
      isolation,
      attempts: [attempt],
      keys: [inboxKey(attempt, this.vhost, this.handler.keyOf)],
      call: () => next(attempt),
      repeatReply:
        repeatReply && attempt.delivery.properties.replyTo ? (reply) => repeatReply(attempt, reply) : undefined,
    });
  };

  /** The step before a message joins its batch. A message without a key fails alone. */
  readonly identify: Step = (attempt, next) => {
    this.keys.set(attempt, inboxKey(attempt, this.vhost, this.handler.keyOf));
    return next(attempt);
  };

  /** The step that runs a batch, without its duplicates, in one transaction. */
  readonly transactBatch: BatchStep = async (attempts, next) => {
    await this.run({
      isolation: this.handler.isolation,
      attempts,
      keys: attempts.map((attempt) => this.keys.get(attempt)!),
      call: (fresh) => next(fresh).then(() => NOTHING_PRODUCED),
    });
  };

  private async run(unit: UnitOfWork): Promise<Produced> {
    for (const attempt of unit.attempts) this.failures.delete(attempt);
    try {
      return await this.runner.run(unit);
    } catch (error) {
      for (const attempt of unit.attempts) this.failures.set(attempt, error);
      throw error;
    }
  }
}
