import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import pg from 'pg';
import { parseTagged, stringifyTagged } from '../../src/core/message/tagged-json.js';
import { bytes, digest, text } from '../../src/features/transactions/literals.js';
import { Floor } from '../../src/features/transactions/outbox/floor.js';
import { cleanUp } from '../support/index.js';
import { postgresUrl } from '../support/postgres.js';

test('the floor never passes a row that is yet to be published, in whatever order transactions commit', () => {
  const step = fc.record({
    kind: fc.constantFrom('insert', 'insert', 'commit', 'commit', 'rollback', 'round', 'round'),
    pick: fc.nat(4),
  });
  let advanced = 0;
  fc.assert(
    fc.property(fc.array(step, { minLength: 20, maxLength: 120 }), (steps) => {
      const floor = new Floor();
      const open: { xid: bigint; rows: bigint[] }[] = [];
      let committed: bigint[] = [];
      let [xids, ids] = [0n, 0n];
      for (const { kind, pick } of steps) {
        if (kind === 'insert') {
          const transaction = open[pick] ?? open[open.push({ xid: ++xids, rows: [] }) - 1]!;
          transaction.rows.push(++ids);
        } else if (kind === 'round') {
          const taken = committed.sort((a, b) => Number(a - b)).slice(0, pick + 1);
          if (taken.length === 0) continue;
          committed = committed.slice(taken.length);
          floor.advance(taken.at(-1)!, { xmin: open[0]?.xid ?? xids + 1n, xid: ++xids });
        } else {
          const [ended] = open.splice(pick % Math.max(open.length, 1), 1);
          if (ended && kind === 'commit') committed.push(...ended.rows);
        }
        expect([...committed, ...open.flatMap(({ rows }) => rows)].filter((id) => id <= floor.id)).toEqual([]);
      }
      if (floor.id > 0n) advanced++;
    }),
    { seed: 1, numRuns: 300 },
  );
  expect(advanced).toBeGreaterThan(100);
});

test('any value passes through a constant unchanged, whatever the server makes of backslashes', async () => {
  const db = new pg.Client(postgresUrl());
  await db.connect();
  cleanUp(() => db.end());
  const string = fc.string({ unit: fc.constantFrom(...`'"\\;-$u0/*\0\n\x7fé`, '😀', '\ud800', "\\'") });
  const buffer = fc.uint8Array().map((array) => Buffer.from(array));
  const headers = fc.array(fc.oneof(string, buffer, fc.bigInt(), fc.integer()));
  await fc.assert(
    fc.asyncProperty(headers, buffer, fc.constantFrom('on', 'off'), async (value, body, conforming) => {
      await db.query(`SET standard_conforming_strings = ${conforming}`);
      const { rows } = await db.query<{ json: string; body: string }>(
        `SELECT ${text(stringifyTagged(value))} AS json, encode(${bytes(body)}, 'hex') AS body`,
      );
      expect([parseTagged(rows[0]!.json), rows[0]!.body]).toEqual([value, body.toString('hex')]);
    }),
    { seed: 1, numRuns: 200 },
  );
});

test('an inbox key stays what users have stored, and its parts cannot run together', () => {
  expect(digest('/', 'payments', 'order-1')).toBe('969a82e9ace4e75389b2f2c1f1076829');
  expect(digest('/', 'payments', 'a')).not.toBe(digest('/', 'payment', 'sa'));
});
