import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { Prerequisite } from '../connection/topology-keeper.js';
import type { Context } from '../context.js';
import { PublishRefusedError } from '../errors.js';
import { encode } from '../message/encode.js';
import { validate } from '../message/schema.js';
import type { Contract, Exchange, Queue } from '../topology/values.js';
import type { EndTrace } from '../tracer.js';
import type { Outgoing } from '../transport/wire.js';
import { isThenable } from '../util/async.js';
import { milliseconds } from '../util/duration.js';
import { messageOf } from '../util/text.js';
import { checkCallOptions, compose } from './compose.js';
import { entryLevel, intoChain } from './delay-chain.js';
import type { DelayRelay } from './delay-relay.js';
import type { Destination, Destinations } from './destinations.js';
import { PUBLISH_RULES, type PublishOptions } from './options.js';
import type { Outbox } from './outbox.js';
import { type Settle, settling } from './parcel.js';

/** One message and where it goes: to an exchange, to a queue, or by a contract. */
export type Publication = { readonly payload: unknown; readonly options?: PublishOptions } & (
  | { readonly exchange: Exchange | string; readonly routingKey: string }
  | { readonly queue: Queue | string }
  | { readonly contract: Contract }
);

const NO_OPTIONS: PublishOptions = {};
const WILDCARD = /(?:^|\.)[*#](?:\.|$)/;

/** The one way from a publication to the outbox: check, validate, encode, delay, trace. */
export class Sender {
  constructor(
    private readonly context: Context,
    private readonly outbox: Outbox,
    private readonly destinations: Destinations,
    private readonly delays: DelayRelay,
  ) {}

  /** The most bytes that may wait for their confirms. */
  get bufferLimit(): number {
    return this.context.settings.limits.buffer;
  }

  /** Resolves on the broker's confirm. */
  send(publication: Publication, lease?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      this.post(publication, settling(resolve), lease);
    });
  }

  /** Never throws: every outcome reaches `settle`. Returns the bytes that the message takes up, as far as known. */
  post(publication: Publication, settle: Settle, lease?: AbortSignal): number {
    try {
      const { payload, options } = publication;
      if (options !== undefined) checkCallOptions(options, PUBLISH_RULES);
      if ('contract' in publication) return this.byContract(publication.contract, payload, options, settle, lease);
      if ('queue' in publication) {
        const { name, needs } = this.destinations.queue(publication.queue);
        return this.dispatch({ name: '', needs }, name, payload, options, settle, lease);
      }
      return this.dispatch(
        this.destinations.exchange(publication.exchange),
        publication.routingKey,
        payload,
        options,
        settle,
        lease,
      );
    } catch (error) {
      settle(error);
      return 0;
    }
  }

  private byContract(
    contract: Contract,
    payload: unknown,
    own: PublishOptions | undefined,
    settle: Settle,
    lease?: AbortSignal,
  ): number {
    const { exchange, routingKey, schema } = contract;
    checkCallOptions(contract.options, PUBLISH_RULES);
    if (WILDCARD.test(routingKey)) {
      throw new PublishRefusedError(
        'invalid',
        `The contract's key '${routingKey}' is a pattern, so it can only be consumed. Publish by a contract with one key.`,
      );
    }
    // A handler's type describes the schema's output and says nothing of the wire, so a string goes as JSON too.
    const options = mergeOptions(
      typeof payload === 'string' ? { format: 'json', ...contract.options } : contract.options,
      own,
    );
    const validating = schema && check(schema, payload);
    if (!validating)
      return this.dispatch(this.destinations.exchange(exchange), routingKey, payload, options, settle, lease);
    validating.then(() => this.post({ exchange, routingKey, payload, options }, settle, lease), settle);
    return 0;
  }

  private dispatch(
    exchange: Destination,
    routingKey: string,
    payload: unknown,
    options = NO_OPTIONS,
    settle: Settle,
    lease?: AbortSignal,
  ): number {
    const { signal, delay } = options;
    const { settings, tracer } = this.context;
    signal?.throwIfAborted();
    if (!lease) this.outbox.checkRoom();
    let message: Outgoing = compose(
      exchange.name,
      routingKey,
      encode(payload, options.format),
      options,
      settings.limits.body,
    );
    let { needs } = exchange;

    const end = tracer?.sending(message, 'publish');
    let done = end ? traced(settle, end) : settle;
    const seconds = delay === undefined ? 0 : Math.ceil(milliseconds(delay) / 1000);
    if (seconds > 0) {
      message = intoChain(message, seconds);
      needs = both(needs, this.delays.prerequisite(entryLevel(seconds)));
    }

    if (signal) {
      const abort = (): void => this.outbox.finish(parcel, signal.reason);
      const next = done;
      signal.addEventListener('abort', abort);
      done = (error) => {
        signal.removeEventListener('abort', abort);
        next(error);
      };
    }
    const parcel = this.outbox.post(message, done, needs || lease ? { needs, lease } : undefined);
    return parcel.bytes;
  }
}

/** Later options win, and headers add up. An option that is `undefined` does not count as given. */
function mergeOptions(base: PublishOptions, more: PublishOptions | undefined): PublishOptions {
  if (!more) return base;
  const merged: Record<string, unknown> = { ...base };
  for (const key in more) merged[key] = more[key as keyof PublishOptions] ?? merged[key];
  if (base.headers && more.headers) merged['headers'] = { ...base.headers, ...more.headers };
  return merged;
}

/** Ends a trace as the message settles. */
function traced(settle: Settle, end: EndTrace): Settle {
  return (error) => {
    end(error === undefined ? undefined : { error });
    settle(error);
  };
}

/** Validates a payload. Returns a promise only if the schema is asynchronous. */
function check(schema: StandardSchemaV1, payload: unknown): Promise<unknown> | undefined {
  const refuse = (cause: unknown): never => {
    throw new PublishRefusedError('invalid', messageOf(cause), { cause });
  };
  try {
    const output = validate(schema, payload);
    return isThenable(output) ? Promise.resolve(output).catch(refuse) : undefined;
  } catch (cause) {
    return refuse(cause);
  }
}

function both(first: Prerequisite | undefined, second: Prerequisite): Prerequisite {
  if (!first) return second;
  return {
    get met() {
      return first.met && second.met;
    },
    set met(value) {
      first.met = second.met = value;
    },
    async meet(session) {
      for (const one of [first, second]) if (!one.met) await one.meet(session);
    },
  };
}
