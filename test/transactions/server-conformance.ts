import { afterEach, describe, expect, test } from '@jest/globals';
import type { Provider } from '@nestjs/common';
import { range } from '../features/support.js';
import { gate, peer, relayTo, startApp, type TestApp, unique, until } from '../support/index.js';
import { sql } from '../support/postgres.js';
import type { Client, Library } from './libraries.js';
import { blocked, booked, handled, holdCommits, relayed, sink, transactional } from './support.js';

/** A database with the `bookings` table. */
export interface Target {
  client: Client;
  /** Where the library connects. */
  url: string;
  /** The same database, with no pooler in between. */
  directUrl: string;
}

/** What holds for every `Database` that has several connections. */
export function serverConformance(library: Library, current: () => Target): void {
  const apps: TestApp[] = [];
  afterEach(() => Promise.all(apps.splice(0).map((app) => app.close())));

  async function start({ database }: Client, providers: Provider[] = []) {
    const app = await startApp(providers, { database });
    apps.push(app);
    return app;
  }

  describe('with several connections', () => {
    test('a transaction that commits late is not skipped, and holds up no other', async () => {
      const { client } = current();
      const [out, app, written, commit] = [await sink(), await start(client), gate(), gate()];
      const late = client.transaction(async (transaction) => {
        await app.publisher.send(out, 'late', { transaction });
        written.open();
        await commit.opened;
      });
      await Promise.race([written.opened, late]);
      expect(await relayed(app, client, out).finally(commit.open)).toEqual([]);
      await late;
      expect(await relayed(app, client, out)).toEqual(['late']);
    });

    test.each(['commits', 'fails'])('a copy waits for the one in another app, which %s', async (outcome) => {
      const { client, directUrl } = current();
      const [queue, finish] = [unique('payments'), gate()];
      let calls = 0;
      const service = () =>
        transactional(queue, { concurrency: 1, prefetch: 1, retry: false }, async (_, tx) => {
          const call = ++calls;
          await client.book(tx, queue + call);
          await finish.opened;
          if (call === 1 && outcome === 'fails') throw new RangeError('declined');
        });
      const both = [await start(client, [service()]), await start(client, [service()])];
      await peer.publishAll('', queue, [{}, {}], { messageId: 'm' });
      await blocked(directUrl).finally(finish.open);

      const acked = () => both.reduce((sum, app) => sum + app.consumers.list()[0]!.handled, 0);
      await until(() => acked() === (outcome === 'commits' ? 2 : 1));
      expect(await booked(client, queue)).toEqual([outcome === 'commits' ? '1' : '2']);
    });

    test('a deadlock is retried, and uses no attempt', async () => {
      const { client } = current();
      const queue = unique('payments');
      const locked = new Set<number>();
      const service = transactional<number>(queue, { concurrency: 2, retry: false }, async (n, tx) => {
        await client.query(tx, "SELECT set_config('deadlock_timeout', '50ms', true)");
        await client.query(tx, `SELECT pg_advisory_xact_lock(${10 + n})::text`);
        locked.add(n);
        await until(() => locked.size === 2);
        await client.query(tx, `SELECT pg_advisory_xact_lock(${11 - n})::text`);
        await client.book(tx, queue + n);
      });
      const app = await start(client, [service]);
      await Promise.all([0, 1].map((n) => app.publisher.send(queue, n)));
      await handled(app, 2);
      expect(await booked(client, queue)).toEqual(['0', '1']);
    });

    test.each(['repeatable read', 'serializable'] as const)('a conflict under %s is retried', async (isolation) => {
      const { client, directUrl } = current();
      const [queue, out] = [unique('payments'), await sink()];
      await sql(directUrl, 'DROP TABLE IF EXISTS counter; CREATE TABLE counter AS SELECT 0 AS n');
      const options = { transactional: { isolation }, concurrency: 6, retry: false } as const;
      const service = transactional(queue, options, async (_, tx) => {
        const [row] = await client.query<{ n: number }>(tx, 'SELECT n FROM counter');
        await app.publisher.send(out, row!.n);
        await client.query(tx, `UPDATE counter SET n = ${row!.n + 1}`);
      });
      const app = await start(client, [service]);
      await Promise.all(range(12).map((n) => app.publisher.send(queue, n)));
      await handled(app, 12);
      expect(await relayed(app, client, out)).toEqual(range(12));
    });

    test('a pool of one connection serves a concurrency of 16', async () => {
      const client = await library(current().url, 1);
      const [queue, out] = [unique('payments'), await sink()];
      const service = transactional<number>(queue, { concurrency: 16, retry: false }, async (n, tx) => {
        await client.book(tx, queue + n);
        await app.publisher.send(out, n);
      });
      const app = await start(client, [service]);
      await Promise.all(range(32).map((n) => app.publisher.send(queue, n)));
      await handled(app, 32);
      expect(await booked(client, queue)).toEqual(range(32).map(String).sort());
      expect(await relayed(app, client, out)).toHaveLength(32);
    });

    test('a connection that breaks while the handler runs costs no attempt, and no connection of the pool', async () => {
      const relay = await relayTo(current().url);
      const [client, queue] = [await library(relay.url, 1), unique('payments')];
      let calls = 0;
      const service = transactional(queue, { retry: false }, async (_, tx) => {
        await client.book(tx, queue + ++calls);
        if (calls > 1) return;
        relay.cut();
        await peer.depth(queue);
        await client.book(tx, `${queue}after the cut`);
      });
      const app = await start(client, [service]);
      await app.publisher.send(queue, {});
      await handled(app, 1);
      expect(await booked(client, queue)).toEqual(['2']);
    });

    test('a commit whose answer is lost takes effect once', async () => {
      const { url, directUrl } = current();
      const relay = await relayTo(url);
      const [client, queue, out] = [await library(relay.url), unique('payments'), await sink()];
      let calls = 0;
      const service = transactional(queue, { retry: false }, async (_, tx) => {
        await client.book(tx, queue + ++calls);
        await app.publisher.send(out, calls);
      });
      const app = await start(client, [service]);
      const release = await holdCommits(directUrl);
      try {
        await app.publisher.send(queue, {});
        await blocked(directUrl);
        relay.cut();
        // The next try waits for the inbox record of the first, whose commit is still under way.
        await blocked(directUrl, 2);
      } finally {
        await release();
      }
      await handled(app, 1);
      expect(await booked(client, queue)).toEqual(['1']);
      expect(await relayed(app, client, out)).toEqual([1]);
    });
  });
}
