// What only the in-process broker offers. What it shares with RabbitMQ is in test/contract.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { afterEach, beforeEach, describe, expect, jest, test } from '@jest/globals';
import fc from 'fast-check';
import { parseEndpoints } from '../../../src/core/connection/endpoint.js';
import { Heap } from '../../../src/adapters/memory/heap.js';
import { MemoryBroker } from '../../../src/adapters/memory/memory-broker.js';
import { bodies, Client, deadLetterTo } from '../../contract/client.js';
import { spawnTs } from '../../support/index.js';

let broker: MemoryBroker;
let client: Client;

beforeEach(async () => {
  broker = new MemoryBroker();
  client = await new Client(broker, parseEndpoints('memory://')[0]!).start();
});

afterEach(async () => {
  jest.useRealTimers();
  await client.stop();
});

async function settle(): Promise<void> {
  do await nextTurn();
  while (!broker.isQuiet());
}

const declare = (name: string, args = {}) => client.queue(args, { name });

describe('advance', () => {
  test('runs a chain of delays in one call, however long settling takes', async () => {
    await declare('1s', { 'x-message-ttl': 1000, ...deadLetterTo('10s') });
    await declare('10s', { 'x-message-ttl': 10_000, ...deadLetterTo('1m') });
    await declare('1m', { 'x-message-ttl': 60_000, ...deadLetterTo('done') });
    await declare('done');
    void client.main.send('1s', 'a');
    await broker.advance(71_000, async () => {
      await settle();
      await new Promise((resolve) => setTimeout(resolve, 5));
    });
    expect(bodies(broker.peek('done'))).toEqual(['a']);
  });

  test('fires timers in order, each at its own time, settles around each, and leaves later ones', async () => {
    const start = broker.clock.now();
    const minutes = () => Math.floor((broker.clock.now() - start) / 60_000);
    const log: unknown[] = [];
    for (const minute of [30, 10, 61, 20]) broker.clock.after(minute * 60_000, () => log.push(minutes()));
    await broker.advance(3_600_000, async () => void log.push('settle'));
    expect(log).toEqual(['settle', 10, 'settle', 20, 'settle', 30, 'settle']);
    expect(minutes()).toBe(60);
  });

  test('leaves the rest of a delay to real time', async () => {
    const fired = new Promise<void>((resolve) => broker.clock.after(3_600_050, resolve));
    await broker.advance(3_600_000, settle);
    await fired;
  });

  test.each([-1, NaN, Infinity])('refuses %d', async (ms) => {
    await expect(broker.advance(ms, settle)).rejects.toThrow('only moves forward');
  });
});

test('an at-least-once dead letter waits until its target has room', async () => {
  await declare('full', { 'x-max-length': 1, 'x-overflow': 'reject-publish' });
  await declare('delay', {
    'x-queue-type': 'quorum',
    'x-message-ttl': 1000,
    'x-dead-letter-strategy': 'at-least-once',
    'x-overflow': 'reject-publish',
    ...deadLetterTo('full'),
  });
  await client.main.send('delay', 'a', 'b');
  await broker.advance(1000, settle);
  expect(await client.contents('full')).toEqual(['a']);
  await broker.advance(3_600_000, settle);
  expect(await client.contents('full')).toEqual(['b']);
});

test('isQuiet is false until the client has heard everything, and unacked deliveries do not count', async () => {
  const consumer = await client.consumer(await declare('q'));
  expect(broker.isQuiet()).toBe(true);
  void client.main.send('q', 'a');
  expect(broker.isQuiet()).toBe(false);
  await settle();
  expect([consumer.events, client.main.events]).toEqual([['delivered'], ['confirmed']]);
});

test('peek shows copies of the waiting messages, in the order of delivery, and takes none', async () => {
  const { main } = client;
  await main.send(await declare('q'), ...'abc');
  await main.take('q');
  main.channel.reject((await main.take('q')).tag, true);
  broker.peek('q')[0]!.body.fill('!');
  expect(broker.peek('q').map(({ redelivered }) => redelivered)).toEqual([true, false]);
  expect(bodies(broker.peek('q'))).toEqual(['b', 'c']);
  expect(await client.contents('q')).toEqual(['b', 'c']);
  expect(() => broker.peek('missing')).toThrow("no queue 'missing'");
});

test('two brokers share nothing', async () => {
  await declare('q');
  expect(() => new MemoryBroker().peek('q')).toThrow('NOT_FOUND');
});

test('a header that RabbitMQ could not parse throws', () => {
  for (const a of [NaN, Infinity])
    expect(() => client.main.publish('', '', '', { headers: { a } })).toThrow('cannot hold');
});

test('fake timers neither stop it nor move its clock', async () => {
  jest.useFakeTimers({ now: 0 });
  await declare('q', { 'x-message-ttl': 5, ...deadLetterTo('dead') });
  await declare('dead');
  const texts = Array.from({ length: 1000 }, String);
  let left = texts.length;
  const done = new Promise<void>((resolve) => {
    const listener = { delivered: () => void (--left === 0 && resolve()) };
    void client.connection.openChannel(listener).then((channel) => channel.consume('dead', 'tag', true));
  });
  await client.main.send('q', ...texts);
  await done;
  expect(broker.clock.now()).toBeGreaterThan(Date.UTC(2020, 0));
});

test('endless traffic shares the event loop, with many messages in each turn', async () => {
  let deliveries = 0;
  const channel = await client.connection.openChannel({
    delivered: ({ tag }) => {
      deliveries++;
      channel.reject(tag, true);
    },
  });
  await channel.consume(await declare('q'), 'tag');
  await client.main.send('q', 'a');
  for (let turn = 0; turn < 10; turn++) await nextTurn();
  expect(deliveries).toBeGreaterThan(1000);
});

test('an open connection keeps the process alive, and pending timers do not', async () => {
  const child = spawnTs('test/unit/memory/lifetime.child.ts');
  expect(await child.exit()).toEqual({ code: 0, signal: null });
  expect(child.stdout).toBe('closed\n');
});

test('the heap gives what was not removed, by rank and then by arrival', () => {
  const items = fc.array(fc.record({ rank: fc.nat(20), removed: fc.boolean() }), { maxLength: 100, size: 'max' });
  const sorts = fc.property(items, (added) => {
    const heap = new Heap<number>();
    const entries = added.map(({ rank }, index) => heap.add(index, rank));
    for (const entry of [...entries, ...entries]) if (added[entry.value]!.removed) heap.remove(entry);
    const left = [];
    for (let entry; (entry = heap.first()); heap.remove(entry)) left.push(entry.value);
    const kept = [...added.keys()].filter((index) => !added[index]!.removed);
    expect(left).toEqual(kept.sort((a, b) => added[a]!.rank - added[b]!.rank));
  });
  fc.assert(sorts, { seed: 1 });
});
