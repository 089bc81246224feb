import { PublishRefusedError } from '../errors.js';
import { type Contract, type Exchange, isKind, type Queue } from '../topology/values.js';
import type { PublishOptions } from '../message/publish-options.js';
import { publishAll } from './publish-all.js';
import type { Publication } from './publication.js';
import type { PublishPipeline } from './publish-pipeline.js';

/**
 * Publishes messages. Each is persistent, mandatory and has an id, and its promise resolves only when the broker has
 * confirmed it. It rejects with an `UnroutableError`, a `PublishRefusedError` or a `PublishTimeoutError`.
 */
export class Publisher {
  /** @internal */
  constructor(private readonly pipeline: PublishPipeline) {}

  /** Publishes by a contract, after checking the payload against its schema. */
  publish<Input>(contract: Contract<Input, unknown>, payload: NoInfer<Input>, options?: PublishOptions): Promise<void>;
  /** Publishes to an exchange. A value is declared on first use; a bare name declares nothing. */
  publish(exchange: Exchange | string, routingKey: string, payload: unknown, options?: PublishOptions): Promise<void>;
  publish(
    target: Contract | Exchange | string,
    second: unknown,
    third?: unknown,
    options?: PublishOptions,
  ): Promise<void> {
    return this.pipeline.send(
      isKind(target, 'message')
        ? { contract: target, payload: second, options: third as PublishOptions | undefined }
        : { exchange: target, routingKey: second as string, payload: third, options },
    );
  }

  /** Sends straight to one queue. A value is declared on first use; a bare name declares nothing. */
  send(queue: Queue | string, payload: unknown, options?: PublishOptions): Promise<void> {
    return this.pipeline.send({ queue, payload, options });
  }

  /**
   * Publishes in order, as fast as the broker confirms, and resolves with the count. It reads ahead only a bounded
   * amount, so the source may be of any size. After a failure it takes no more, waits for those under way, and
   * rejects with a `PublishAllError`, which says exactly which ones failed.
   */
  publishAll(publications: Iterable<Publication> | AsyncIterable<Publication>): Promise<number>;
  async publishAll(publications: Iterable<Publication> | AsyncIterable<Publication>, stray?: unknown): Promise<number> {
    // In JavaScript, a transaction or a delay would otherwise be lost in silence.
    if (typeof stray === 'object')
      throw new PublishRefusedError(
        'invalid',
        'Nothing was sent: publishAll takes no options. Give each item its own.',
      );
    return publishAll(this.pipeline, publications);
  }
}
