import { afterEach, beforeEach, expect, test } from '@jest/globals';
import type { Provider } from '@nestjs/common';
import { trace } from '@opentelemetry/api';
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
import { DeadLetters, message, queue as queueValue, topic, type WarrenOptions } from 'nestjs-warren';
import { z } from 'zod';
import { consumerOf, range } from '../features/support.js';
import { gate, peer, relayTo, startApp, type TestApp, unique, until } from '../support/index.js';
import { type Client, withPg } from './libraries.js';
import { booked, bookingsDatabase, drain, handled, outboxOf, relayed, sink, transactional } from './support.js';

new NodeTracerProvider().register();

let client: Client;
let out: string;
const apps: TestApp[] = [];

beforeEach(async () => {
  client = await withPg(await bookingsDatabase(), 4);
  out = await sink();
});
afterEach(() => Promise.all(apps.splice(0).map((app) => app.close())));

async function start(options: WarrenOptions = {}, providers: Provider[] = []) {
  const app = await startApp(providers, { database: client.database, ...options });
  apps.push(app);
  return app;
}

test('a delayed message waits, and holds up no later one', async () => {
  const app = await start();
  const sentAt = Date.now();
  await client.transaction(async (transaction) => {
    await app.publisher.send(out, 'delayed', { transaction, delay: '2s' });
    await app.publisher.send(out, 'at once', { transaction });
  });
  expect((await peer.take(out)).content.toString()).toBe('at once');
  expect((await peer.take(out)).content.toString()).toBe('delayed');
  expect(Date.now() - sentAt).toBeGreaterThanOrEqual(2000);
});

test('each message continues the trace in which it was published', async () => {
  const queue = unique('traced');
  const seen: Record<string, string | undefined> = {};
  const record = (id: string) => void (seen[id] = trace.getActiveSpan()?.spanContext().traceId);
  const app = await start({}, [consumerOf(queue, {}, record)]);
  const publish = (id: string) =>
    trace.getTracer('test').startActiveSpan(id, async (span) => {
      await client.transaction((transaction) => app.publisher.send(queue, id, { transaction }));
      span.end();
      return span.spanContext().traceId;
    });
  const [a, b] = await Promise.all([publish('a'), publish('b')]);
  await handled(app, 2);
  expect(seen).toEqual({ a, b });
});

test('contracts, `mandatory: false` and `signal` work in a transaction', async () => {
  const shop = topic(unique('shop'));
  const placed = message(shop, 'placed', z.object({ id: z.number() }));
  const app = await start({ transactions: { outboxRetry: [] } });
  await peer.declareExchange(shop.name, 'topic');
  await peer.bind(out, shop.name, 'placed');
  await client.transaction(async (transaction) => {
    const { publisher } = app;
    await expect(publisher.publish(placed, { id: 'x' } as never, { transaction })).rejects.toThrow(
      'does not fit its schema',
    );
    await expect(publisher.publish(placed, { id: 1 }, { transaction, signal: AbortSignal.abort() })).rejects.toThrow();
    await publisher.publish(shop, 'nobody', {}, { transaction, mandatory: false });
    await publisher.publish(placed, { id: 2 }, { transaction });
  });
  expect(await relayed(app, client, out)).toEqual([{ id: 2 }]);
  expect(await app.app.get(DeadLetters).list('warren.outbox')).toEqual([]);
});

test('publishAll joins a transaction, and keeps its order', async () => {
  const app = await start();
  const publishAll = (transaction: object) =>
    app.publisher.publishAll(range(2500).map((payload) => ({ queue: out, payload, options: { transaction } })));
  await expect(
    client.transaction((tx) => publishAll(tx).then(() => Promise.reject(new RangeError('no')))),
  ).rejects.toThrow('no');
  await client.transaction(publishAll);
  expect(await relayed(app, client, out)).toEqual(range(2500));
});

test('transactions that follow each other in three apps leave in order, each once', async () => {
  const three = [await start(), await start(), await start()];
  for (const n of range(300)) {
    await client.transaction((transaction) => three[n % 3]!.publisher.send(out, n, { transaction }));
  }
  expect(await relayed(three[0]!, client, out)).toEqual(range(300));
});

test('a late commit leaves before later ones, also when its transaction began after one that has ended', async () => {
  const app = await start();
  const [begun, written, commit] = [gate(), gate(), gate()];
  const early = client.transaction(async (transaction) => {
    await client.book(transaction, 'early');
    begun.open();
    await written.opened;
    await app.publisher.send(out, 'early', { transaction });
  });
  await begun.opened;
  const late = client.transaction(async (transaction) => {
    await app.publisher.send(out, 'late', { transaction });
    written.open();
    await commit.opened;
  });
  await early;
  await peer.take(out);
  await relayed(app, client, out);
  await relayed(app, client, out);
  commit.open();
  await late;
  expect(await relayed(app, client, out)).toEqual(['late']);
});

test('rows that the broker refuses, in any way, hold up and repeat no other', async () => {
  const [full, noExchange] = [unique('full'), unique('none')];
  await peer.declareQueue(full, { arguments: { 'x-max-length': 0, 'x-overflow': 'reject-publish' } });
  const app = await start({ transactions: { outboxRetry: ['10ms'] } });
  await client.transaction(async (transaction) => {
    for (const n of range(30)) {
      await app.publisher.send(out, n, { transaction });
      const options = { transaction, messageId: `bad ${n}` };
      if (n === 5) await app.publisher.publish(noExchange, 'key', {}, options);
      if (n === 10) await app.publisher.send(full, {}, options);
      if (n === 15) await app.publisher.send(out, {}, { ...options, userId: 'someone else' });
    }
  });
  const deadLetters = app.app.get(DeadLetters);
  await until(async () => (await deadLetters.list('warren.outbox')).length === 3);
  expect(await relayed(app, client, out)).toEqual(range(30));

  expect(await deadLetters.purge('warren.outbox', { id: 'bad 10' })).toBe(1);
  const left = await deadLetters.list('warren.outbox');
  expect(left.map(({ messageId }) => messageId).sort()).toEqual(['bad 15', 'bad 5']);
  await until(() => outboxOf(app)?.deadLetters === 2);
});

test('a row that failed is published when a retry finds its queue', async () => {
  const late = unique('late');
  const app = await start({ transactions: { outboxRetry: Array(100).fill('200ms') } });
  await client.transaction((transaction) => app.publisher.send(late, 1, { transaction }));
  await relayed(app, client, out);
  await peer.declareQueue(late);
  await until(() => peer.depth(late));
  expect(await relayed(app, client, late)).toEqual([1]);
});

test('while the broker is down, transactions commit, rows keep their attempts, and health shows them', async () => {
  const relay = await relayTo();
  const app = await start({ url: relay.url, publishTimeout: '200ms', transactions: { outboxRetry: [] } });
  relay.refuse();
  relay.cut();
  for (const n of range(20)) {
    await client.transaction(async (transaction) => {
      await client.book(transaction, String(n));
      await app.publisher.send(out, n, { transaction });
    });
  }
  expect(await booked(client)).toHaveLength(20);
  await until(
    () => outboxOf(app)?.depth === 20 && outboxOf(app)!.oldestAge > 1000,
    () => JSON.stringify(outboxOf(app)),
  );

  await relay.restore();
  expect(await relayed(app, client, out)).toEqual(range(20));
  await until(() => outboxOf(app)?.depth === 0);
  expect(outboxOf(app)).toEqual({ depth: 0, oldestAge: 0, deadLetters: 0 });
});

test('an ordered handler keeps its order, and its attempts, while the database cannot be reached', async () => {
  const relay = await relayTo(await bookingsDatabase());
  const [far, queue] = [await withPg(relay.url), unique('ledger')];
  let hasFailed = false;
  const service = transactional<number>(
    queueValue(queue, { singleActive: true }),
    { orderBy: () => 'one', retry: false },
    async (n, tx) => {
      await far.book(tx, String(n));
      await app.publisher.send(out, n);
      if (n !== 5 || hasFailed) return;
      hasFailed = true;
      relay.refuse();
      relay.cut();
    },
  );
  const app = await start({ database: far.database }, [service]);
  for (const n of range(20)) await app.publisher.send(queue, n);
  await until(() => JSON.stringify(app.health.check()).includes('the database cannot be used'));
  await relay.restore();
  await handled(app, 20);
  expect([...new Set(await relayed(app, far, out))]).toEqual(range(20));
  expect(await booked(far)).toEqual(range(20).map(String).sort());
});

test('closing an app publishes what its handlers have committed', async () => {
  const queue = unique('payments');
  const app = await start({}, [transactional<number>(queue, { concurrency: 1 }, (n) => app.publisher.send(out, n))]);
  await Promise.all(range(10).map((n) => app.publisher.send(queue, n)));
  await handled(app, 10);
  await app.close();
  expect(await drain(out)).toEqual(range(10));
});
