import { hash } from 'node:crypto';
import type { Attempt, Produced } from '../../core/consumer/attempt.js';
import { PublishRefusedError } from '../../core/errors.js';
import type { Delivery } from '../../core/message/delivery.js';
import type { PublishOptions } from '../../core/message/publish-options.js';
import type { Publication } from '../../core/publisher/publication.js';
import type { PublishPipeline } from '../../core/publisher/publish-pipeline.js';
import type { Contract, Exchange, Queue } from '../../core/topology/values.js';
import type { Table } from '../../core/transport/wire.js';
import { allSettled, isThenable } from '../../core/util/async.js';
import { isShortString } from '../../core/util/rules.js';
import { readKeptResults } from './kept-results.js';

/** Where and how a method's result is published. */
export interface ResultRoute {
  readonly target:
    | { readonly exchange: Exchange | string; readonly routingKey: string | ((result: never) => string) }
    | { readonly queue: Queue | string }
    | { readonly contract: Contract };
  /** The result is a list, and each element a message. */
  readonly each: boolean;
  readonly options: Omit<PublishOptions, 'headers'>;
  readonly headers?: Table | ((result: never, delivery: Delivery) => Table);
}

/** Turns what the methods with `@Publish` return into messages. */
export class ResultPublisher {
  constructor(private readonly pipeline: PublishPipeline) {}

  /** For an ordinary call: resolves on the confirms, and rejects as `Publisher` does. */
  async publish(route: ResultRoute, result: unknown): Promise<void> {
    await allSettled(
      payloadsOf(route, result).map(async (payload) => this.pipeline.send(publicationOf(route, payload))),
    );
  }

  /** For a handler: the messages that its consumer is to send. If they cannot be built, the delivery is dead-lettered. */
  produce(route: ResultRoute, result: unknown, attempt: Attempt, derivesIds: boolean): Produced | Promise<Produced> {
    const fail = (error: unknown): never => {
      attempt.resultFailed(error);
      throw error;
    };
    const messages: ReturnType<PublishPipeline['prepare']>[] = [];
    try {
      for (const payload of payloadsOf(route, result))
        messages.push(
          this.pipeline.prepare(resultOf(attempt, route, payload, derivesIds ? messages.length : undefined)),
        );
    } catch (error) {
      void Promise.allSettled(messages);
      fail(error);
    }
    return messages.some(isThenable) ? Promise.all(messages).catch(fail) : (messages as Produced);
  }

  /** For a replayed dead letter: the results that it keeps, addressed as `route` now says. */
  produceKept({ target, options }: ResultRoute, attempt: Attempt): Promise<Produced> {
    const fixed = 'contract' in target ? target.contract : target;
    const inherited = { ...('contract' in target && target.contract.options), ...options };
    return Promise.all(
      readKeptResults(attempt).map(async ({ routingKey, body, ...kept }) => {
        const destination =
          'queue' in fixed
            ? { queue: fixed.queue }
            : {
                exchange: fixed.exchange,
                routingKey: typeof fixed.routingKey === 'string' ? fixed.routingKey : routingKey,
              };
        return this.pipeline.prepare({
          ...destination,
          payload: body,
          options: { ...inherited, ...kept, format: 'bytes' },
        });
      }),
    );
  }
}

function payloadsOf({ each }: ResultRoute, result: unknown): readonly unknown[] {
  if (result === undefined) return [];
  if (!each) return [result];
  if (Array.isArray(result)) return result.filter((payload) => payload !== undefined);
  throw new PublishRefusedError('invalid', '@Publish has each: true, but the method did not return an array.');
}

type ResultOptions = { -readonly [K in keyof PublishOptions]: PublishOptions[K] };

function publicationOf(
  { target, headers, options: fixed }: ResultRoute,
  payload: unknown,
  delivery?: Delivery,
): Publication & { readonly options: ResultOptions } {
  const options: ResultOptions = { messageId: undefined, correlationId: undefined, ...fixed };
  if (headers) options.headers = typeof headers === 'function' ? headers(payload as never, delivery!) : headers;
  if (!('exchange' in target)) return { ...target, payload, options };
  const { exchange, routingKey } = target;
  return {
    exchange,
    routingKey: typeof routingKey === 'function' ? routingKey(payload as never) : routingKey,
    payload,
    options,
  };
}

/** A handler's result carries the incoming correlation id on. With an `index`, its id derives from the incoming one, so a redelivery gives a recognisable duplicate. */
function resultOf(attempt: Attempt, route: ResultRoute, payload: unknown, index: number | undefined): Publication {
  const { delivery } = attempt;
  const publication = publicationOf(route, payload, delivery);
  // A binary id grows as text, and may no longer fit.
  if (isShortString(delivery.correlationId)) publication.options.correlationId ??= delivery.correlationId;
  if (delivery.messageId && index !== undefined) publication.options.messageId = deriveId(attempt, publication, index);
  return publication;
}

/** Consumers deduplicate by these ids across releases, so the derivation never changes. */
function deriveId({ delivery, owner }: Attempt, publication: Publication, index: number): string {
  const nameOf = (value: { name: string } | string): string => (typeof value === 'string' ? value : value.name);
  const { exchange, routingKey } =
    'queue' in publication
      ? { exchange: '', routingKey: nameOf(publication.queue) }
      : 'contract' in publication
        ? publication.contract
        : publication;
  // Producers often use an entity's id for all of its events, so the incoming route is part of the identity.
  const incoming = `${delivery.messageId}\0${delivery.exchange}\0${delivery.routingKey}\0${owner.queue.declaration.name}`;
  return hash('sha256', `${incoming}\0${nameOf(exchange)}\0${routingKey}\0${index}`).slice(0, 32);
}
