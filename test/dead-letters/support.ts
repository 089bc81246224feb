import { deadLetterQueueDeclaration, workQueueDeclaration } from '../../src/core/topology/declarations.js';
import { queue as queueValue } from '../../src/core/topology/values.js';
import { type Peer, peer, unique } from '../support/index.js';

interface Stored {
  id?: string;
  error?: string;
  routingKey?: string;
  failedAt?: Date;
  body?: string | Buffer;
  headers?: object;
}

export const ids = (count: number, from = 0) => Array.from({ length: count }, (_, index) => String(from + index));

/** Declares a work queue and its dead-letter queue as Warren does, and fills the latter as a consumer would. */
export async function queueWith(letters: Stored[], via: Peer = peer): Promise<string> {
  const queue = unique('work');
  for (const declaration of [workQueueDeclaration('', queueValue(queue), queue), deadLetterQueueDeclaration(queue)])
    await via.declareQueue(declaration.name, declaration);
  await store(queue, letters, via);
  return queue;
}

export function store(queue: string, letters: Stored[], via: Peer = peer): Promise<void> {
  return via.withChannel(async (channel) => {
    for (const { id, error = 'boom', routingKey = 'job', failedAt = new Date(), body = '{}', headers } of letters) {
      channel.sendToQueue(`${queue}.dlq`, Buffer.from(body), {
        messageId: id,
        headers: {
          'x-warren-queue': queue,
          'x-warren-exchange': 'jobs',
          'x-warren-routing-key': routingKey,
          'x-warren-attempts': 4,
          'x-warren-error': error,
          'x-warren-error-name': 'Error',
          'x-warren-failed-at': failedAt.toISOString(),
          ...headers,
        },
      });
    }
    await channel.waitForConfirms();
  });
}

/** Empties a queue with a plain client, and gives the ids in the order of delivery. */
export async function drain(queue: string, via: Peer = peer): Promise<string[]> {
  const depth = await via.depth(queue);
  const found: string[] = [];
  if (depth === 0) return found;
  await via.withChannel(
    (channel) =>
      new Promise<void>((resolve, reject) => {
        const take = (message) => found.push(message.properties.messageId) === depth && resolve();
        channel.consume(queue, take, { noAck: true }).catch(reject);
      }),
  );
  return found;
}
