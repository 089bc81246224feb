import { beforeAll, expect, test } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Consumer, type Delivery } from 'nestjs-warren';
import { peer, startApp, unique } from '../support/index.js';
import { ORDER, STACKS } from './stacks.js';
import { sendRaw } from './wire.js';

const [orders, untouched] = [unique('orders'), unique('untouched')];
const attempts: { payload: unknown; headers: unknown }[] = [];

@Injectable()
class Failing {
  @Consumer(orders, { retry: ['1ms'] })
  handle(payload: object, { headers }: Delivery) {
    attempts.push({ payload, headers });
    throw new Error('declined');
  }
}

beforeAll(async () => {
  await startApp([Failing]);
  await peer.declareQueue(untouched);
});

test.each(Object.keys(STACKS))('a message from %s is read, retried and dead-lettered whole', async (stack) => {
  const [body, properties] = STACKS[stack]!;
  attempts.length = 0;
  await sendRaw(untouched, body, properties);
  await sendRaw(orders, body, properties);

  const { headers = {}, ...sent } = (await peer.take(untouched)).properties;
  const dead = await peer.take(`${orders}.dlq`);
  expect(attempts).toEqual([
    { payload: ORDER, headers },
    { payload: ORDER, headers },
  ]);
  expect(dead.content.equals(Buffer.from(body))).toBe(true);
  expect(dead.properties).toMatchObject({
    ...sent,
    deliveryMode: 2,
    headers: { ...headers, 'x-warren-error': 'declined', 'x-warren-attempts': 2 },
  });
});

test.each<[string, Buffer | string, object, RegExp]>([
  [
    'a serialised Java object',
    Buffer.from('aced0005737200', 'hex'),
    { contentType: 'application/x-java-serialized-object' },
    /not text.*Buffer/,
  ],
  ['a Python pickle', Buffer.from('80049504', 'hex'), { contentEncoding: 'binary' }, /not text.*Buffer/],
  ["Python's str() of a dict", "{'id': 7}", {}, /not JSON.*string or Buffer/],
  ["Python's NaN", '{"total": NaN}', {}, /not JSON/],
  ["PHP's serialize()", 'a:1:{s:2:"id";i:7;}', { contentType: 'application/x-php-serialized' }, /not JSON/],
  ['Latin-1 without a label', Buffer.from('"Zoë"', 'latin1'), {}, /not text.*charset/],
  ["Celery's bzip2", 'BZh9', { headers: { compression: 'application/x-bz2' } }, /compressed as.*bz2.*gzip/],
  ['a wrong gzip label', '{}', { contentEncoding: 'gzip' }, /does not inflate/],
  ['an empty body', '', {}, /not JSON/],
])('%s is dead-lettered at once, with its cause', async (_, body, properties, cause) => {
  attempts.length = 0;
  await sendRaw(orders, body, properties);
  const dead = await peer.take(`${orders}.dlq`);
  expect(dead.content.equals(Buffer.from(body))).toBe(true);
  expect(dead.properties.headers).toMatchObject({
    'x-warren-error': expect.stringMatching(cause),
    'x-warren-attempts': 1,
  });
  expect(attempts).toEqual([]);
});
