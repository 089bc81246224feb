import { beforeAll, describe, expect, test } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Bind, Consumer, type Delivery, headers as headersExchange, Publish, queue, Reply } from 'nestjs-warren';
import { field, headerBytes, sendRaw, takeRaw } from '../foreign/wire.js';
import { consumerOf } from '../resilience/support.js';
import { brokerUrl, peer, startApp, type TestApp, unique, until } from '../support/index.js';

const ID = 9007199254740993n;
const JSON_TYPE = { contentType: 'application/json' };

describe('an integer that a number cannot hold', () => {
  test('arrives as a bigint, and is forwarded digit for digit', async () => {
    const [input, output] = [unique('input'), queue(unique('output'))];
    const seen: unknown[] = [];
    await startApp([consumerOf(input, (order) => (seen.push(order), order), {}, Publish(output))]);
    const body = `{"id":${ID},"refs":[-${ID},9007199254740991],"mass":1e+300,"text":"${ID}"}`;
    await peer.send(input, body, JSON_TYPE);
    expect((await peer.take(output.name)).content.toString()).toBe(body);
    expect(seen).toEqual([{ id: ID, refs: [-ID, 2 ** 53 - 1], mass: 1e300, text: `${ID}` }]);
  });

  test("is exact in requests and replies, also in Nest's protocol", async () => {
    const [plain, nest, replies] = [unique('plain'), unique('nest'), unique('replies')];
    const next = ({ id }: { id: bigint }) => ({ id: id + 2n });
    const { rpc } = await startApp([
      consumerOf(plain, next, {}, Reply()),
      consumerOf(nest, next, { protocol: 'nest' }),
    ]);
    expect(await rpc.request(plain, { id: ID })).toEqual({ id: ID + 2n });

    await peer.declareQueue(replies);
    await peer.send(nest, `{"pattern":{"v":${ID}},"data":{"id":${ID}},"id":"1"}`, { replyTo: replies });
    expect((await peer.take(replies)).content.toString()).toBe(`{"response":{"id":${ID + 2n}},"isDisposed":true}`);
  });

  test.each([
    ['RabbitMQ', brokerUrl],
    ['memory://', () => 'memory://'],
  ])('is exact in headers at any depth, through a retry, on %s', async (_, url) => {
    const name = unique('headers');
    const seen: unknown[] = [];
    const handle = (_: unknown, { headers, attempt }: Delivery) => {
      seen.push(headers);
      if (attempt === 1) throw new Error('not yet');
    };
    const { publisher } = await startApp([consumerOf(name, handle, { retry: ['1ms'] })], { url: url() });
    const nested = {
      list: [1, { id: -ID }],
      least: -(2n ** 63n),
      ratio: 1e300,
      odd: { '!': 'table', value: { '!': ID } },
    };
    for (const [headers, payload] of [
      [{ id: ID }, {}],
      [{ id: ID }, { frames: 'x'.repeat(200_000) }],
      [nested, {}],
    ] as const) {
      await publisher.send(name, payload, { headers: { ...headers, small: 5n } });
      await until(() => seen.length === 2);
      expect(seen.splice(0)).toMatchObject(Array(2).fill({ ...headers, small: 5 }));
    }
  });

  test('matches a binding on a headers exchange', async () => {
    const [name, exchange] = [unique('tenants'), headersExchange(unique('tenants'))];
    const seen: unknown[] = [];
    const handler = consumerOf(name, (n) => seen.push(n), {}, Bind(exchange, { tenant: 2 ** 60 }));
    const { publisher } = await startApp([handler]);
    await publisher.publish(exchange, '', 1, { headers: { tenant: 2n ** 60n } });
    await until(() => seen.length === 1);
  });
});

test('an integer header is an int or a long, whatever its value and its neighbours', async () => {
  const target = queue(unique('java'));
  const { publisher } = await startApp();
  const headers = { one: 1, many: 300, large: 2 ** 31, long: 1n, ratio: 0.5, inner: { n: 1 }, list: [1, null] };
  await publisher.send(target, '', { headers });
  const sent = await takeRaw(target.name);
  const expected = {
    one: field.int(1),
    many: field.int(300),
    large: field.long(2 ** 31),
    long: field.long(1),
    ratio: field.double(0.5),
    inner: field.table({ n: field.int(1) }),
    list: field.list(field.int(1), field.nothing),
  };
  expect(Object.entries(expected).filter(([name, value]) => !sent.includes(headerBytes(name, value)))).toEqual([]);
});

test('amqplib reads each explicitly typed header as it was given', async () => {
  const target = queue(unique('typed'));
  const { publisher } = await startApp();
  const numbers = { byte: -128, short: -300, int: -70_000, long: -(2 ** 40), float: 1.5, double: 2 };
  const typed = Object.fromEntries(Object.entries(numbers).map(([type, value]) => [type, { '!': type, value }]));
  const others = {
    at: { '!': 'timestamp', value: 1_700_000_000 },
    price: { '!': 'decimal', value: { places: 2, digits: 2 ** 32 - 1 } },
    bytes: Buffer.of(0, 255),
  };
  await publisher.send(target, '', { headers: { ...typed, ...others } });
  expect((await peer.take(target.name)).properties.headers).toMatchObject({ ...numbers, ...others });
});

describe('a value that JSON would replace', () => {
  let app: TestApp;
  beforeAll(async () => void (app = await startApp()));

  test.each<[string, unknown]>([
    ['payload.total is NaN', { total: NaN }],
    ['payload.lines[1].price is -Infinity', { lines: [{ price: null }, { price: -Infinity }] }],
    ['payload["due at"] is an invalid Date', { 'due at': new Date('soon') }],
    ['payload[0] is of type Map', [new Map([[1, 2]])]],
    ['payload.tags is of type Set', { tags: new Set(['a']) }],
    ['payload.cause is of type Error', { cause: Object.assign(new Error('down'), { code: 7 }) }],
    ['payload.user is of type Promise', { user: Promise.resolve() }],
    ['payload.filter is of type RegExp', { filter: /a/ }],
    ['payload.sum.cents is NaN', { id: ID, sum: { toJSON: () => ({ cents: NaN }) } }],
    ['it is NaN', NaN],
  ])('is refused: %s', async (cause, payload) => {
    await expect(app.publisher.send(queue(unique('never')), payload)).rejects.toMatchObject({
      name: 'PublishRefusedError',
      reason: 'invalid',
      message: expect.stringContaining(cause),
    });
  });
});

test('a string arrives as a string where the compiler does not record the type', async () => {
  const [union, alias, batch, count] = [unique('union'), unique('alias'), unique('batch'), unique('count')];
  const seen: unknown[] = [];
  type Code = string;

  @Injectable()
  class Service {
    @Consumer(union)
    @Reply()
    union(code: Code | undefined) {
      return { code };
    }

    @Consumer(alias)
    @Reply()
    alias(code: Code) {
      return { code };
    }

    @Consumer(batch, { batch: { size: 2, wait: '1m' } })
    batch(codes: string[]) {
      seen.push(...codes);
    }

    @Consumer(count)
    @Reply()
    count(code: number) {
      return { code };
    }
  }

  const { publisher, rpc } = await startApp([Service]);
  for (const name of [union, alias]) {
    for (const code of ['12345', 'ABC', 'true', 'null', '', '"quoted"', '[INFO] started', undefined, 12345])
      expect(await rpc.request(name, code)).toEqual({ code });
    expect(await rpc.request(name, ' {"id":7}')).toEqual({ code: { id: 7 } });
    expect(await rpc.request(name, '[7]')).toEqual({ code: [7] });
  }
  expect(await rpc.request(count, '12345')).toEqual({ code: 12345 });
  for (const code of ['12345', 'ABC']) await publisher.send(batch, code);
  await until(() => seen.length === 2);
  expect(seen).toEqual(['12345', 'ABC']);
});

test('an AMQP 1.0 string body is dead-lettered with that as the cause', async () => {
  const name = unique('jms');
  await startApp([consumerOf(name, () => {})]);
  const section = Buffer.concat([Buffer.from('005377a108', 'hex'), Buffer.from('{"id":7}')]);
  await sendRaw(name, section, { type: 'amqp-1.0' });
  expect((await peer.take(`${name}.dlq`)).properties.headers!['x-warren-error']).toMatch(/AMQP 1\.0.*data section/);
});
