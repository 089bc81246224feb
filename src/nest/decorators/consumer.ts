import type { ConsumerOptions } from '../../config/consumer-options.js';
import type { Queue, TemporaryQueue } from '../../core/topology/values.js';
import { warnWithoutModule } from '../idle-handlers.js';
import { decorateOnce } from '../metadata.js';

/**
 * Makes a method the handler of a queue. On a class, it gives the queue to every method with `@Bind` or `@Pattern`.
 * The queue is declared with its retry and dead-letter queues, and a message is acked once its handler has returned.
 */
export function Consumer(
  queue: Queue | TemporaryQueue | string,
  options: ConsumerOptions = {},
): MethodDecorator & ClassDecorator {
  return (target: object, key?: string | symbol, descriptor?: PropertyDescriptor) => {
    decorateOnce('Consumer', { queue, options }, target, key, descriptor);
    warnWithoutModule(typeof target === 'function' ? (target.prototype as object) : target);
  };
}
