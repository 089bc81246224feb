import { ConfigError } from '../core/errors.js';
import { isKind, type Queue, type TemporaryQueue } from '../core/topology/values.js';
import { show } from '../core/util/text.js';
import type { Warren } from './warren.js';
import type { Consumer } from '../core/consumer/consumer.js';
import type { ConsumerStatus } from '../core/consumer/status.js';

/** Controls the consumers of this process. Queues go by their name in code. */
export class Consumers {
  /** @internal */
  constructor(private readonly warren: Warren) {}

  /** Resolves once no new message will start. Running handlers carry on, so a handler may pause its own queue. */
  async pause(queue: Queue | TemporaryQueue | string): Promise<void> {
    await this.find(queue).pause();
  }

  /** Takes messages again, after `pause` or `drain`. */
  async resume(queue: Queue | TemporaryQueue | string): Promise<void> {
    const consumer = this.find(queue);
    if (!this.warren.closing) await consumer.resume();
  }

  /** Stops every consumer and waits up to `drainTimeout` for running handlers. Resolves with whether all finished. */
  drain(): Promise<boolean> {
    return this.warren.drain();
  }

  /** A snapshot of each consumer. */
  list(): ConsumerStatus[] {
    return this.warren.consumers.map((consumer) => consumer.status());
  }

  private find(queue: Queue | TemporaryQueue | string): Consumer {
    const { consumers, config } = this.warren;
    const wanted = config.planner.findQueue(queue);
    const found = consumers.find(({ spec }) => spec.queue === wanted);
    if (found) return found;
    const known = consumers.map(({ spec }) => `'${spec.queue.name}'`).join(', ') || 'none';
    throw new ConfigError(
      `No @Consumer handles the queue ${show(isKind(queue, 'queue') ? queue.name : queue)}. Those that have one: ${known}.`,
    );
  }
}
