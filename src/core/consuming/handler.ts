import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { Decoding } from '../message/decode.js';
import type { RetryPolicy } from '../retry/policy.js';
import type { WorkQueue } from '../topology/planner.js';
import type { Routable } from '../topology/routes.js';
import type { Delivery } from './delivery.js';
import type { Job } from './job.js';
import type { ConsumerOptions } from './options.js';

/** Calls a user's method; for a batch, with lists. It may return a value, a promise or an Observable. */
export type Invoke = (payload: unknown, delivery: Delivery | readonly Delivery[]) => unknown;

/** One handler, ready to run. */
export interface Handler extends Routable {
  readonly invoke: Invoke;
  /** `none` if the method takes no payload. */
  readonly decoding: Decoding | 'none';
  readonly schema?: StandardSchemaV1;
  readonly retry: RetryPolicy;
  /** Milliseconds. */
  readonly timeout?: number;
  readonly manual?: boolean;
  /** Publishes the result, or replies with it. The delivery is acked once that is confirmed. */
  readonly emit?: (result: unknown, job: Job) => Promise<unknown> | undefined;
  /** Answers a request with a failure. Returns nothing if the message is not a request. */
  readonly answer?: (error: unknown, job: Job) => Promise<unknown> | undefined;
}

/** Sets a job's `handler`, `payload` and `key`, in that order, or throws why it cannot. */
export type Reader = (job: Job) => void;

/** How one queue is consumed: what all of its handlers share. */
export interface QueueSpec extends Pick<ConsumerOptions, 'protocol' | 'orderBy' | 'onDeadLetter'> {
  readonly queue: WorkQueue;
  /** `false` if the `consume` option leaves it out. */
  readonly enabled: boolean;
  readonly concurrency: number;
  readonly prefetch: number | 'auto';
  readonly atMostOnce?: boolean;
  /** Some handler has `@Publish`. */
  readonly publishes?: boolean;
  /** Some handler has `@Reply`. */
  readonly replies?: boolean;
  /** For messages that reach no handler. */
  readonly retry: RetryPolicy;
  readonly batch?: { readonly size: number; readonly wait: number };
  readonly breaker?: { readonly failures: number; readonly pause: number };
}
