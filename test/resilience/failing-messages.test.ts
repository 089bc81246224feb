import { gzipSync } from 'node:zlib';
import { expect, test } from '@jest/globals';
import { Bind, type Delivery } from 'nestjs-warren';
import { peer, startApp, unique, until } from '../support/index.js';
import { watchMemory } from '../support/memory.js';
import { consumerOf, distinct, range } from './support.js';

function failingOnZero(attempts: number[], handled: number[]) {
  return (n: number) => {
    if (n > 0) return void handled.push(n);
    attempts.push(Date.now());
    throw new Error('card declined');
  };
}

test('a handler that always throws is retried on the default schedule, while other messages flow', async () => {
  const jobs = unique('jobs');
  const [attempts, handled]: [number[], number[]] = [[], []];
  const { publisher } = await startApp([consumerOf(jobs, failingOnZero(attempts, handled))]);

  await Promise.all(range(100).map((n) => publisher.send(jobs, n)));
  await until(async () => (await peer.depth(`${jobs}.retry.10000`)) === 1 && handled.length === 99);

  expect(attempts).toHaveLength(2);
  expect(attempts[1]! - attempts[0]!).toBeGreaterThanOrEqual(990);
  expect(handled).toEqual(range(100).slice(1));
});

test('after its last retry it is dead-lettered with the error', async () => {
  const jobs = unique('jobs');
  const attempts: number[] = [];
  const { publisher } = await startApp([consumerOf(jobs, failingOnZero(attempts, []), { retry: [20, 40, 80] })]);

  await publisher.send(jobs, 0, { messageId: 'payment-1' });
  const { content, properties } = await peer.take(`${jobs}.dlq`);

  expect(attempts).toHaveLength(4);
  expect(String(content)).toBe('0');
  expect(properties).toMatchObject({
    messageId: 'payment-1',
    headers: { 'x-warren-error': 'card declined', 'x-warren-attempts': 4 },
  });
});

test.each([
  ['does not parse', Buffer.from('{"amount": 1'), {}, /JSON/],
  ['is not even text', Buffer.from([0x7b, 0x22, 0xff, 0x00]), {}, /not text/],
  [
    'inflates past the size limit',
    // Gzip members may be joined, so this megabyte inflates to a gigabyte.
    Buffer.concat(Array<Buffer>(1024).fill(gzipSync(Buffer.alloc(1024 * 1024, ' ')))),
    { contentEncoding: 'gzip' },
    /limits\.inflated/,
  ],
])('a body that %s is dead-lettered at once, with its bytes intact', async (_, body, properties, cause) => {
  const jobs = unique('jobs');
  const handled: number[] = [];
  await startApp([consumerOf(jobs, (n) => handled.push(n))]);
  const growth = await watchMemory();

  await peer.send(jobs, body, { contentType: 'application/json', ...properties });
  await peer.send(jobs, 1);
  const dead = await peer.take(`${jobs}.dlq`);
  await until(() => handled.length > 0);

  expect(dead.content.equals(body)).toBe(true);
  expect(dead.properties.headers).toMatchObject({
    'x-warren-attempts': 1,
    'x-warren-error': expect.stringMatching(cause),
  });
  expect(handled).toEqual([1]);
  expect((await growth()) / 2 ** 20).toBeLessThan(300);
});

test('of two handlers on one queue it is always the right one that runs, also on a retry', async () => {
  const [jobs, orders] = [unique('jobs'), unique('orders')];
  const seen = { even: [] as number[], odd: [] as number[] };
  const handlerOf = (key: 'even' | 'odd') =>
    consumerOf(
      jobs,
      (n, { attempt }) => {
        if (n < 10 && attempt === 1) throw new Error('not yet');
        seen[key].push(n);
      },
      {},
      Bind(orders, key),
    );
  const { publisher } = await startApp([handlerOf('even'), handlerOf('odd')]);

  await Promise.all(range(200).map((n) => publisher.publish(orders, n % 2 ? 'odd' : 'even', n)));
  await until(() => seen.even.length + seen.odd.length === 200);

  expect(distinct(seen.even)).toEqual(range(100).map((n) => 2 * n));
  expect(distinct(seen.odd)).toEqual(range(100).map((n) => 2 * n + 1));
});

test('a message is settled once, however often its handler settles it or throws', async () => {
  const jobs = unique('jobs');
  const fail = () => {
    throw new Error('too late');
  };
  const afterthoughts = [(d: Delivery) => d.ack(), (d: Delivery) => d.retry(), (d: Delivery) => d.deadLetter(), fail];
  const handled: number[] = [];
  const handler = async (n: number, delivery: Delivery) => {
    handled.push(n);
    delivery.ack();
    // The later half has its second thought when the ack is already on the wire.
    if (n >= 20) await new Promise((resolve) => setTimeout(resolve, 5));
    afterthoughts[n % 4]!(delivery);
  };
  const { publisher, consumers, events, close } = await startApp([consumerOf(jobs, handler, { ack: 'manual' })]);

  await Promise.all(range(40).map((n) => publisher.send(jobs, n)));
  await until(() => consumers.list()[0]!.handled === 40 && consumers.list()[0]!.running === 0);

  // The broker answers a second settlement by closing the channel, which would interrupt the consumer.
  expect(events.filter(({ type }) => type !== 'connection')).toEqual([
    { type: 'consumer', queue: jobs, state: 'consuming' },
  ]);
  await close();
  expect(handled).toEqual(range(40));
  for (const name of [jobs, `${jobs}.retry.1000`, `${jobs}.dlq`]) expect(await peer.depth(name)).toBe(0);
});
