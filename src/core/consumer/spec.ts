import type { Delivery } from '../message/delivery.js';
import type { WorkQueue } from '../topology/planner.js';

/** How one queue is consumed: what all of its handlers share. Durations are in milliseconds. */
export interface ConsumerSpec {
  readonly queue: WorkQueue;
  /** `false` leaves the queue to other processes. */
  readonly enabled: boolean;
  readonly concurrency: number;
  readonly prefetch: number | 'auto';
  /** The delays that have a retry queue in the app's topology. */
  readonly retryDelays: readonly number[];
  /** A message is acked as its handler starts, and is never retried. */
  readonly atMostOnce?: boolean;
  /** Some handler returns messages to publish. */
  readonly publishes?: boolean;
  /** Handlers of other queues may be waiting for this queue's handlers, so this consumer stops last. */
  readonly stopsLast?: boolean;
  readonly orderBy?: (payload: unknown, delivery: Delivery) => unknown;
  readonly pausesAtDeadLetter?: boolean;
  readonly batch?: { readonly size: number; readonly wait: number };
  readonly breaker?: { readonly failures: number; readonly pause: number };
}

/** The largest prefetch that AMQP can express. */
export const MAX_PREFETCH = 65_535;

/** Whether the queue has a dead-letter queue. Without one, a message that fails is dropped. */
export function keepsFailures({ atMostOnce, queue }: ConsumerSpec): boolean {
  return !atMostOnce && queue.declaration.role === 'work';
}

/**
 * Whether cancelling the consumer is harmless. A cancel hands a single-active queue to another process, and deletes an
 * auto-delete queue. For a queue that Warren does not declare, only the queue's options can rule that out.
 */
export function isCancellable({ queue: { options, declaration } }: ConsumerSpec): boolean {
  if (!declaration.declare) return options.singleActive === false && options.autoDelete === false;
  return (
    !declaration.autoDelete && !declaration.arguments['x-single-active-consumer'] && !declaration.arguments['x-expires']
  );
}
