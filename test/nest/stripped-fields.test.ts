import { randomUUID } from 'node:crypto';
import { beforeAll, expect, test } from '@jest/globals';
import type { StandardSchemaV1 } from '@standard-schema/spec';
import fc from 'fast-check';
import { Bind, message, Publish, topic } from 'nestjs-warren';
import * as v from 'valibot';
import { z } from 'zod';
import { contractPayload } from '../../src/core/publisher/by-contract.js';
import { consumerOf } from '../resilience/support.js';
import { peer, startApp, type TestApp, unique, until } from '../support/index.js';

const [exchange, wire] = [topic(unique('shop')), unique('wire')];
const card = '4111111111111111';
const id = z.number();
let app: TestApp;

beforeAll(async () => {
  app = await startApp();
  await Promise.all([peer.declareExchange(exchange.name, 'topic'), peer.declareQueue(wire)]);
  await peer.bind(wire, exchange.name, 'sent');
});

class Entity {
  readonly id = 1;
  readonly card = card;
  readonly self = this;
}

class Document {
  readonly #fields = { id: 1, card };
  get id() {
    return this.#fields.id;
  }
  toJSON() {
    return this.#fields;
  }
}

class Box {
  readonly #content: unknown;
  constructor(content: unknown) {
    this.#content = content;
  }
  open() {
    return this.#content;
  }
}

const renamed = z.object({ user_id: id, nick: z.string().default('anon') }).transform((user) => ({
  userId: user.user_id,
  name: user.nick,
}));

test.each<[string, StandardSchemaV1, unknown, unknown]>([
  ['an object', z.object({ id }), { id: 1, card }, { id: 1 }],
  ['Valibot', v.object({ id: v.number() }), { id: 1, card }, { id: 1 }],
  ['an asynchronous schema', z.object({ id: id.refine(async () => true) }), { id: 1, card }, { id: 1 }],
  ['a list', z.array(z.object({ id })), [{ id: 1 }, { id: 2, card }], [{ id: 1 }, { id: 2 }]],
  ['a record', z.record(z.string(), z.object({ id })), { a: { id: 1, card } }, { a: { id: 1 } }],
  ['an empty object', z.object({ meta: z.object({}) }), { meta: { card } }, { meta: {} }],
  ['a frozen payload', z.object({ a: z.object({ id }) }), Object.freeze({ a: { id: 1 }, card }), { a: { id: 1 } }],
  ['an entity with a cycle', z.object({ id }), new Entity(), { id: 1 }],
  ['an entity with toJSON', z.object({ id }), new Document(), { id: 1 }],
  ['a union', z.union([z.object({ id, card: z.string(), cvv: id }), z.object({ id })]), { id: 1, card }, { id: 1 }],
  ['a preprocessor', z.preprocess((all) => ({ ...(all as object) }), z.object({ id })), { id: 1, card }, { id: 1 }],
  ['a random default', z.object({ id, key: z.string().default(randomUUID) }), { id: 1, card }, { id: 1 }],
  ['a rename', renamed, { user_id: 1, nick: 'zoe', card }, { user_id: 1, nick: 'zoe' }],
  [
    'a renamed list',
    z.object({ rows: z.array(renamed) }).transform(async ({ rows }) => ({ users: rows })),
    { rows: [{ user_id: 1, card }] },
    { rows: [{ user_id: 1 }] },
  ],
  ['a transform to a number', z.object({ id }).transform((order) => order.id), { id: 1, card }, { id: 1 }],
  [
    'a field that is passed on',
    z.object({ meta: z.custom<{ a: number }>((meta) => (meta as { a: number }).a === 1) }),
    { meta: { a: 1, b: 2 }, card },
    { meta: { a: 1, b: 2 } },
  ],
  [
    'an output with private fields',
    z.object({ note: z.unknown().optional() }).transform(({ note }) => ({ box: new Box(note) })),
    { note: { a: 1 }, card },
    { note: { a: 1 } },
  ],
  [
    'a loose object',
    z.looseObject({ a: z.object({ id }) }),
    { a: { id: 1, card }, b: [{}] },
    { a: { id: 1 }, b: [{}] },
  ],
])('only the fields that the schema uses travel: %s', async (_, schema, payload, sent) => {
  await app.publisher.publish(message(exchange, 'sent', schema), payload);
  expect(JSON.parse((await peer.take(wire)).content.toString())).toEqual(sent);
});

test('a result is stripped too, its transform applies once, and the object is left as it was', async () => {
  const [source, target] = [unique('source'), unique('target')];
  const paid = message(exchange, 'paid', z.object({ euros: id.transform((euros) => euros * 100) }));
  const result = { euros: 2, card };
  const seen: unknown[] = [];
  const { publisher } = await startApp([
    consumerOf(source, () => result, {}, Publish(paid) as never),
    consumerOf(target, (payment, { body }) => seen.push(payment, body.toString()), {}, Bind(paid) as never),
  ]);
  await publisher.send(source, 1);
  await until(() => seen.length > 0);
  expect([...seen, result]).toEqual([{ euros: 200 }, '{"euros":2}', { euros: 2, card }]);
});

test('what travels gives the same output as the whole input, and holds no unknown field', () => {
  const schema = z.object({ users: z.array(renamed), meta: z.unknown(), tags: z.record(z.string(), id).optional() });
  const user = fc.record(
    { user_id: fc.nat(), nick: fc.string(), card: fc.constant(card) },
    { requiredKeys: ['user_id'] },
  );
  const input = fc.record(
    {
      users: fc.array(user),
      meta: fc.jsonValue(),
      tags: fc.dictionary(fc.string(), fc.nat()),
      card: fc.constant(card),
    },
    { requiredKeys: ['users', 'meta'] },
  );
  fc.assert(
    fc.property(input, (whole) => {
      const { payload } = contractPayload(message(exchange, 'sent', schema), whole) as { payload: unknown };
      expect(schema.parse(payload)).toEqual(schema.parse(whole));
      expect(JSON.stringify(payload)).not.toContain(card);
    }),
    { seed: 13, numRuns: 300 },
  );
});
