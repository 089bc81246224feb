import { expect, test } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Bind, Consumer, type Exchange, fanout, type Queue, queue, topic } from 'nestjs-warren';
import { brokerUrl, peer, startApp, unique, until } from '../support/index.js';

function service(target: Queue | string, exchange: Exchange | string, seen: string[] = []) {
  @Injectable()
  class Service {
    @Consumer(target, { retry: ['10ms'] })
    @Bind(exchange)
    handle(text: string) {
      seen.push(text);
      if (text === 'bad') throw new Error('bad');
    }
  }
  return Service;
}

// The broker refuses a declaration that differs, so these pass only while the stored arguments are exactly these.
test('the queues on the broker have the released names and arguments', async () => {
  const [name, classic, exchange] = [unique('stored'), unique('classic'), unique('events')];
  const topology = { queues: [queue(classic, { type: 'classic', maxLength: 5, ttl: '1h', singleActive: true })] };
  await startApp([service(name, exchange)], { topology });

  const to = (key: string) => ({ 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': key });
  const safe = { 'x-queue-type': 'quorum', 'x-dead-letter-strategy': 'at-least-once', 'x-overflow': 'reject-publish' };
  const stored = {
    [name]: { ...safe, ...to(`${name}.dlq`), 'x-delivery-limit': 20 },
    [`${name}.retry.10`]: { ...safe, ...to(name), 'x-message-ttl': 10 },
    [`${name}.dlq`]: { 'x-queue-type': 'quorum', 'x-delivery-limit': 2147483647 },
    [classic]: {
      'x-queue-type': 'classic',
      ...to(`${classic}.dlq`),
      'x-max-length': 5,
      'x-overflow': 'reject-publish',
      'x-message-ttl': 3600000,
      'x-single-active-consumer': true,
    },
  };
  for (const [queueName, args] of Object.entries(stored)) {
    expect(await peer.exists(queueName)).toBe(true);
    await peer.declareQueue(queueName, { durable: true, arguments: args });
  }
  await peer.declareExchange(exchange, 'topic', { durable: true });
});

test('a conflict names the object, the argument, both values and the option that adopts what is there', async () => {
  const [name, exchange] = [unique('existing'), unique('events')];
  await peer.declareExchange(exchange, 'fanout', { durable: false });
  await expect(startApp([service(unique('new'), fanout(exchange))])).rejects.toMatchObject({
    name: 'TopologyError',
    message: expect.stringMatching(
      new RegExp(`${exchange}.*durable is 'false' on the broker, but the app declares 'true'.*declare: false`),
    ),
  });

  await peer.declareQueue(name, { arguments: { 'x-message-ttl': 600_000 } });
  await peer.send(name, 'kept');
  await expect(startApp([service(name, unique('events'))])).rejects.toThrow(
    new RegExp(`${name}.*x-message-ttl.*600000.*none.*declare: false.*shared`),
  );
  expect(await peer.depth(name)).toBe(1);
});

test.each([
  ['shared', { shared: true, type: 'classic' }],
  ['declare: false', { declare: false }],
] as const)('a queue that is %s is used as it is, with retries and dead letters', async (_, options) => {
  const [name, exchange] = [unique('foreign'), unique('events')];
  const seen: string[] = [];
  await peer.declareQueue(name);
  await peer.declareExchange(exchange, 'fanout', { durable: false });
  await peer.send(name, 'bad');
  await startApp([service(queue(name, options), fanout(exchange, { declare: false }), seen)]);
  await peer.take(`${name}.dlq`);
  await peer.declareQueue(name);
  expect(seen).toEqual(['bad', 'bad']);
});

test("the module's declare: false creates nothing, and starts once everything exists", async () => {
  const [name, exchange] = [unique('prepared'), unique('events')];
  await expect(startApp([service(name, exchange)], { declare: false })).rejects.toThrow(/is not available/);
  expect([await peer.exists(name), await peer.exchangeExists(exchange)]).toEqual([false, false]);

  const api = await startApp([service(name, exchange)], { consume: false });
  await api.publisher.publish(exchange, 'key', 'waiting');
  expect([api.consumers.list()[0]!.state, await peer.consumers(name)]).toEqual(['disabled', 0]);
  const seen: string[] = [];
  await startApp([service(name, exchange, seen)], { declare: false });
  await until(() => seen.includes('waiting'));
});

test('queues overrides rename and retune a queue, and services keep its name in code', async () => {
  const [name, other] = [unique('renamed'), unique('other')];
  const { publisher, queues, consumers } = await startApp(
    [service('payments', topic(unique('events'))), service(other, unique('events'))],
    {
      queues: { payments: { name: ` ${name} `, concurrency: 4, prefetch: 9, retry: false } },
      consume: ['pay*'],
    },
  );
  await publisher.send('payments', 'bad');
  await until(async () => (await queues.stats('payments.dlq')).messages === 1);
  expect(await peer.exists(`${name}.retry.10`)).toBe(false);
  expect(consumers.list()).toMatchObject([
    { queue: 'payments', brokerName: name, concurrency: 4, prefetch: 9, retried: 0 },
    { state: 'disabled' },
  ]);
});

test('under a low channel_max, many queues are declared and every consumer starts at once', async () => {
  const names = [1, 2, 3].map((n) => unique(`few-channels-${n}`));
  const providers = names.map((name) => {
    @Injectable()
    class Service {
      @Consumer(name)
      handle() {}
    }
    return Service;
  });
  const url = new URL(brokerUrl());
  url.searchParams.set('channel_max', '5');
  const { consumers } = await startApp(providers, { url: url.href });
  expect(consumers.list().map(({ state }) => state)).toEqual(names.map(() => 'consuming'));
});
