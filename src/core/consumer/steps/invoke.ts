import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { Delivery } from '../../message/delivery.js';
import { validate } from '../../message/schema.js';
import { andThen, resolveResult } from '../../util/async.js';
import type { Attempt, Produced } from '../attempt.js';
import { type Next, NOTHING_PRODUCED } from '../pipeline.js';

/** Calls a user's method; for a batch, with lists. It may return a value, a promise or an Observable. */
export type Invoke = (payload: unknown, delivery: Delivery | readonly Delivery[]) => unknown;

/** Turns what a method returned into the messages that follow from it. */
export type Produce = (result: unknown, attempt: Attempt) => Produced | Promise<Produced>;

/** Decodes and validates a payload. The result is a promise only if the schema is asynchronous. */
export function readPayload(attempt: Attempt, schema: StandardSchemaV1 | undefined): unknown {
  return schema ? validate(schema, attempt.read()) : attempt.read();
}

/** The end of a pipeline: decode, validate, call the method, and build the messages that its result stands for. */
export function invokeHandler(invoke: Invoke, schema: StandardSchemaV1 | undefined, produce?: Produce): Next {
  const produceNothing = (): Produced => NOTHING_PRODUCED;
  return (attempt) => {
    const { delivery } = attempt;
    const result = schema
      ? andThen(readPayload(attempt, schema), (payload) => invoke(payload, delivery))
      : invoke(attempt.read(), delivery);
    if (!produce) return resolveResult(result, produceNothing);
    return resolveResult(result, (value) => (attempt.hasFailed ? NOTHING_PRODUCED : produce(value, attempt)));
  };
}
