import type { OnDeadLetterOptions } from '../../config/consumer-options.js';
import type { Queue } from '../../core/topology/values.js';
import { decorateOnce } from '../metadata.js';

/**
 * Marks a method `(payload, letter: DeadLetter)` that runs at least once for each message that Warren dead-letters from
 * `queue`, even if the process dies in between. It has retries of its own, and the letter stays in the dead-letter queue.
 * A payload that cannot be decoded arrives as a Buffer.
 */
export function OnDeadLetter(queue: Queue | string, options: OnDeadLetterOptions = {}): MethodDecorator {
  return (target, key, descriptor) => decorateOnce('OnDeadLetter', { queue, options }, target, key, descriptor);
}
