import { createHook } from 'node:async_hooks';
import { expect, test } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Consumer, type ConsumerOptions, type Delivery, Publish, type Queue, queue } from 'nestjs-warren';
import { gate, peer, startApp, unique, until } from '../support/index.js';

const upTo = (count: number) => Array.from({ length: count }, (_, n) => n);

async function worker(
  target: Queue | string,
  options: ConsumerOptions,
  handle: (n: number, delivery: Delivery) => unknown,
) {
  @Injectable()
  class Service {
    @Consumer(target, options)
    handle(n: number, delivery: Delivery) {
      return handle(n, delivery);
    }
  }

  // The delay relays would start in the background, and add I/O of their own.
  const app = await startApp([Service], { delays: false });
  const fill = (numbers: number[]) => app.publisher.publishAll(numbers.map((payload) => ({ queue: target, payload })));
  return { ...app, fill, status: () => app.consumers.list()[0]! };
}

test('slow handlers run `concurrency` at a time, and hold no more messages than that', async () => {
  const name = unique('slow');
  const { opened, open } = gate();
  const { fill, status } = await worker(name, { concurrency: 3 }, () => opened);
  await fill(upTo(10));
  await until(() => status().running === 3);
  expect(status()).toMatchObject({ prefetch: 3, buffered: 0 });
  expect(await peer.depth(name)).toBe(7);
  open();
  await until(() => status().handled === 10);
});

test.each(['quorum', 'classic'] as const)(
  'the window widens for a fast handler, which sees a %s queue in order',
  async (type) => {
    const target = queue(unique('fast'), { type });
    const seen: number[] = [];
    let widest = 0;
    const { fill, consumers, status } = await worker(target, {}, (n) => {
      if (seen.push(n) % 100 === 0) widest = Math.max(widest, status().prefetch);
    });
    await consumers.pause(target);
    await fill(upTo(10_000));
    await consumers.resume(target);
    await until(() => seen.length >= 10_000);
    expect(seen).toEqual(upTo(10_000));
    expect(widest).toBeGreaterThan(50);
  },
);

test('under @Publish the window grows no wider than the 1,024 results that can be in flight', async () => {
  const [name, results] = [unique('source'), queue(unique('results'))];
  let widest = 0;

  @Injectable()
  class Service {
    @Consumer(name, { concurrency: 200 })
    @Publish(results)
    pass(n: number) {
      if (n % 100 === 0) widest = Math.max(widest, consumers.list()[0]!.prefetch);
      return n;
    }
  }

  const { publisher, consumers } = await startApp([Service]);
  await consumers.pause(name);
  await publisher.publishAll(upTo(5000).map((payload) => ({ queue: name, payload })));
  await consumers.resume(name);
  await until(() => consumers.list()[0]!.handled === 5000);
  expect(widest).toBeGreaterThan(200);
  expect(widest).toBeLessThanOrEqual(1024);
  expect(await peer.depth(results.name)).toBe(5000);
});

test('when a fast backlog turns slow, what has not started goes to the other worker', async () => {
  const name = unique('turning');
  const { opened, open } = gate();
  const first = await worker(name, {}, (n) => (n >= 3000 ? opened : undefined));
  await first.consumers.pause(name);
  await first.fill(upTo(3020));
  await first.consumers.resume(name);
  await until(() => first.status().handled === 3000 && first.status().running === 1);

  const taken: number[] = [];
  await worker(name, {}, (n) => void taken.push(n));
  await until(() => taken.length === 19);
  expect(taken).toEqual(upTo(3020).slice(3001));
  open();
  await until(() => first.status().handled === 3001 && first.status().prefetch === 1);
});

test('one stuck message does not hold back the acks of later ones', async () => {
  const name = unique('stuck');
  const { opened, open } = gate();
  const { fill, status } = await worker(name, { concurrency: 2, prefetch: 5 }, (n) => (n === 0 ? opened : undefined));
  await fill(upTo(200));
  await until(() => status().handled === 199);
  expect(status()).toMatchObject({ running: 1, prefetch: 5 });
  open();
});

test('the prefetch stays fixed where resizing would hand over or delete the queue', async () => {
  const singleActive = queue(unique('single'), { singleActive: true });
  const autoDelete = queue(unique('auto'), { type: 'classic', autoDelete: true });
  const existing = queue(unique('existing'), { declare: false });
  await peer.declareQueue(existing.name, { autoDelete: true });

  for (const target of [singleActive, autoDelete, existing]) {
    const { fill, status, consumers, events } = await worker(target, {}, () => {});
    const standby = target === singleActive ? await worker(target, {}, () => {}) : undefined;
    const { prefetch } = status();
    await consumers.pause(target);
    await fill(upTo(300));
    await consumers.resume(target);
    await until(() => status().handled === 300);
    expect([status().prefetch, standby?.status().handled ?? 0]).toEqual([prefetch, 0]);
    expect(events).not.toContainEqual(expect.objectContaining({ state: 'waiting' }));
  }
});

test('a batch that waits for more messages leaves the event loop idle', async () => {
  const { fill, status } = await worker(unique('waiting'), { batch: { size: 10, wait: '10m' } }, () => {});
  await fill([1]);
  await until(() => status().buffered === 1);

  let immediates = 0;
  let polls = 0;
  const hook = createHook({ init: (_, type) => void (type === 'Immediate' && immediates++) }).enable();
  await until(() => ++polls > 5);
  hook.disable();
  expect(immediates).toBeLessThan(5);
});
