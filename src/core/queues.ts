import { ConfigError, ConnectionError, TopologyError, WarrenError } from './errors.js';
import { nameOnConnection } from './topology/declare.js';
import { checkedName } from './topology/declarations.js';
import type { Planner } from './topology/planner.js';
import { isKind, type Queue, type TemporaryQueue } from './topology/values.js';
import { isObjection } from './transport/broker-error.js';
import type { Channel } from './transport/transport.js';
import type { QueueStats } from './transport/wire.js';
import { messageOf } from './util/text.js';
import type { Warren } from './warren.js';

const FAILURE_QUEUE = /^(.+)(\.dlq|\.retry\.\d+)$/s;

/** Looks at queues on the broker. A queue goes by its name in code; so do `<name>.dlq` and `<name>.retry.<ms>`. */
export class Queues {
  /** @internal */
  constructor(private readonly warren: Warren) {}

  /** How many messages wait in the queue, and how many consumers it has. */
  stats(queue: Queue | TemporaryQueue | string): Promise<QueueStats> {
    return this.withQueue(queue, (channel, name) => channel.checkQueue(name));
  }

  /** Deletes the messages that wait in the queue, and resolves with their number. Those being handled stay. */
  purge(queue: Queue | TemporaryQueue | string): Promise<number> {
    return this.withQueue(queue, (channel, name) => channel.purge(name));
  }

  /** Runs `work` on a channel of its own, with the queue's name on the broker and typed errors. */
  private async withQueue<T>(
    queue: Queue | TemporaryQueue | string,
    work: (channel: Channel, name: string) => Promise<T>,
  ): Promise<T> {
    const session = await this.warren.connector.connected();
    const name = nameOnBroker('Queues', this.warren.blueprint.planner, queue, session.id);
    try {
      return await session.withChannel((channel) => work(channel, name));
    } catch (cause) {
      throw queueFailure(name, cause);
    }
  }
}

/** The name on the broker of a queue that is given by its value or its name in code. */
export function nameOnBroker(
  where: string,
  planner: Planner,
  queue: Queue | TemporaryQueue | string,
  sessionId: string,
): string {
  if (isKind(queue, 'temporary-queue')) {
    const known = planner.findQueue(queue);
    if (known) return nameOnConnection(known.declaration, sessionId);
    throw new ConfigError('This temporary queue does not exist, because no @Consumer handles it.');
  }
  const name = checkedName(where, 'queue', isKind(queue, 'queue') ? queue.name : queue);
  const [, owner = name, suffix = ''] = (!planner.findQueue(name) && FAILURE_QUEUE.exec(name)) || [];
  return `${planner.findQueue(owner)?.declaration.name ?? owner}${suffix}`;
}

/** The typed error for a call on the queue `name` that failed. */
export function queueFailure(name: string, cause: unknown): WarrenError {
  if (cause instanceof WarrenError) return cause;
  if (!isObjection(cause))
    return new ConnectionError(`The connection failed while '${name}' was in use: ${messageOf(cause)}`, { cause });
  return new TopologyError(
    `The queue '${name}' is not available (${cause.message}). Check its name and the account's permissions.`,
    { cause },
  );
}
