import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { type ConsumerOptions, Publish, queue, type QueueOptions } from 'nestjs-warren';
import { brokerUrl, peer, relayTo, startApp, unique, until } from '../support/index.js';
import { consumerOf, distinct, range } from './support.js';

interface Scenario {
  options?: ConsumerOptions;
  queueOptions?: QueueOptions;
  workers?: number;
  /** Queues in each process. The killer is in the middle one. */
  queues?: number;
  /** Handlers publish a result, so a message is acked some time after its handler has returned. */
  publishes?: boolean;
  /** Late in the crash loop, more workers with a smaller prefetch take over, and so split what was always held together. */
  splits?: boolean;
}

const PER_QUEUE = 12;

// A death is played by dropping the app's sockets at once, with all that is on its way, and starting another app.
// That is what the broker sees of it, and takes a fraction of the time. killed-process.test.ts has the real thing.
test.each<[string, Scenario]>([
  ['concurrency 1', {}],
  ['concurrency 8', { options: { concurrency: 8 } }],
  ['a numeric prefetch', { options: { concurrency: 4, prefetch: 10 } }],
  ['a numeric prefetch and @Publish', { options: { concurrency: 4, prefetch: 10 }, publishes: true }],
  ['two workers', { options: { concurrency: 8 }, workers: 2 }],
  ['two workers and a numeric prefetch', { options: { concurrency: 4, prefetch: 10 }, workers: 2 }],
  ['a numeric prefetch, and workers that join late', { options: { prefetch: 10 }, workers: 3, splits: true }],
  ['a single active consumer', { options: { concurrency: 4 }, queueOptions: { singleActive: true }, publishes: true }],
  ['a second queue in the process', { options: { concurrency: 4 }, queues: 2 }],
  ['five queues in the process, and @Publish', { queues: 5, publishes: true }],
  ['a shared queue', { options: { concurrency: 8 }, queueOptions: { shared: true, type: 'quorum' } }],
])(
  'a message that kills its process is dead-lettered within 10 deliveries, and its neighbours are not: %s',
  async (_, { options, queueOptions, workers = 1, queues: queueCount = 1, publishes, splits }) => {
    const queues = range(queueCount).map(() => queue(unique('jobs'), queueOptions));
    const results = queue(unique('results'));
    const home = Math.floor(queueCount / 2);
    const killer = home * PER_QUEUE + 2;
    const innocent = range(queueCount * PER_QUEUE).filter((n) => n !== killer);
    const handled: number[] = [];
    let [deaths, over] = [0, false];

    const providers = (handler: (n: number) => unknown) =>
      queues.map((one) =>
        consumerOf(
          one,
          handler,
          { retry: false, ...options, ...(splits && deaths === 9 && { prefetch: 2 }) },
          ...(publishes ? [Publish(results)] : []),
        ),
      );
    const producer = await startApp(
      providers(() => {}),
      { consume: false },
    );
    for (const [index, one] of queues.entries())
      await Promise.all(range(PER_QUEUE).map((n) => producer.publisher.send(one, index * PER_QUEUE + n)));

    const live = async () => {
      const relay = await relayTo();
      let dead = false;
      const handler = async (n: number) => {
        if (n === killer && !dead) {
          relay.dispose();
          dead = true;
          deaths++;
        }
        await sleep(20);
        if (!dead) handled.push(n);
        return n;
      };
      const app = await startApp(providers(handler), { url: relay.url, lazy: true, drainTimeout: 0 });
      await until(() => dead || over, 'the end of a life', 100_000);
      await until(() => dead || app.consumers.list().every(({ active, buffered }) => active + buffered === 0));
      await app.close();
    };
    const supervisors = range(workers).map(async (worker) => {
      if (splits && worker > 0) await until(() => deaths === 9 || over, 'the last death', 100_000);
      while (!over) await live();
    });
    const deadLetters: { n: number; error: unknown }[] = [];
    const collect = async () => {
      for (const { name } of queues)
        for (let letter; (letter = await peer.get(`${name}.dlq`));)
          deadLetters.push({ n: Number(letter.content), error: letter.properties.headers!['x-warren-error'] });
    };
    try {
      const isSettled = (n: number) => handled.includes(n) || deadLetters.some((letter) => letter.n === n);
      await until(
        () => deaths >= 4 && collect().then(() => [killer, ...innocent].every(isSettled)),
        () => `every message, after ${deaths} deaths`,
        100_000,
      );
    } finally {
      over = true;
      await Promise.all(supervisors);
    }
    await collect();

    expect(distinct(deadLetters.map(({ n }) => n))).toEqual([killer]);
    expect(deadLetters[0]!.error).toMatch(/^Delivered 10 times .* crash the process/);
    expect(distinct(handled)).toEqual(innocent);
  },
  120_000,
);

test('a neighbour that shares eight deliveries with the killer is not charged for the last crash', async () => {
  const [KILLER, NEIGHBOUR] = [1, 2];
  const name = unique('jobs');
  await startApp([consumerOf(name, () => {})], { consume: false });
  await peer.publishAll('', name, [KILLER, NEIGHBOUR]);
  const relay = await relayTo();
  const handled: unknown[] = [];
  let dead = false;
  const die = () => {
    if (!dead) relay.dispose();
    dead = true;
  };
  const start = (handler: (job: unknown) => unknown, url?: string) =>
    startApp([consumerOf(name, handler, { concurrency: 4 })], { url: url ?? brokerUrl(), drainTimeout: 0 });

  // A worker that is already running gets both at once, as when the worker beside it has crashed.
  for (let deliveries = 1; deliveries <= 8; deliveries++) {
    await peer.withChannel(async (channel) => {
      for (let taken = 0; taken < 2; taken++) await until(() => channel.get(name));
      if (deliveries === 8) await start((job) => (job === KILLER ? die() : dead || handled.push(job)), relay.url);
    });
  }
  await until(() => dead);
  await start((job) => handled.push(job));

  expect((await peer.take(`${name}.dlq`)).content.toString()).toBe(String(KILLER));
  await until(async () => handled.length > 0 || (await peer.depth(`${name}.dlq`)) > 0);
  expect(handled).toEqual([NEIGHBOUR]);
});
