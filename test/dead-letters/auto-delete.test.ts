import { expect, test } from '@jest/globals';
import { DeadLetters, PermanentError, queue } from 'nestjs-warren';
import { consumerOf } from '../resilience/support.js';
import { peer, startApp, unique, until } from '../support/index.js';

const SUFFIXES = ['.dlq', '.retry.1000', '.retry.10000', '.retry.60000'];

function instance(name: string) {
  const handler = () => Promise.reject(new PermanentError('invalid'));
  return startApp([consumerOf(queue(name, { type: 'classic', autoDelete: true }), handler)]);
}

async function leftOf(name: string): Promise<string[]> {
  const found = await Promise.all(SUFFIXES.map((suffix) => peer.exists(name + suffix)));
  return SUFFIXES.filter((_, index) => found[index]);
}

test('the last consumer of an auto-delete queue deletes its retry and dead-letter queues', async () => {
  const name = unique('instance');
  const [first, last] = [await instance(name), await instance(name)];
  await first.close();
  expect(await leftOf(name)).toEqual(SUFFIXES);
  await last.close();
  expect(await leftOf(name)).toEqual([]);
});

test('a queue that holds a dead letter or a retry stays', async () => {
  const name = unique('instance');
  const app = await instance(name);
  await peer.send(`${name}.retry.60000`, 1);
  await app.publisher.send(name, 2);
  await until(async () => (await peer.depth(`${name}.dlq`)) === 1);
  await app.close();
  expect(await leftOf(name)).toEqual(['.dlq', '.retry.60000']);
  expect(await peer.depth(`${name}.dlq`)).toBe(1);
});

test('a dead-letter queue stays while a listing holds its only letter', async () => {
  const name = unique('instance');
  const [app, operator] = [await instance(name), await startApp()];
  await peer.send(`${name}.dlq`, 1);
  for await (const { body } of operator.app.get(DeadLetters).stream(name)) if (String(body) === '1') await app.close();
  expect(await leftOf(name)).toEqual(['.dlq']);
  expect(await peer.depth(`${name}.dlq`)).toBe(1);
});
