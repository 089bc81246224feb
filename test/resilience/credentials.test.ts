import { beforeAll, expect, test } from '@jest/globals';
import { BadRequestException } from '@nestjs/common';
import fc from 'fast-check';
import { Reply, ReplyError } from 'nestjs-warren';
import { describeError, redact } from '../../src/core/util/text.js';
import { peer, startApp, type TestApp, unique } from '../support/index.js';
import { consumerOf } from './support.js';

const SECRET = 'hunter2hunter2';
const name = unique('failing');
const causedBy = (cause: unknown) => new Error('The call failed.', { cause });
let thrown: unknown;
let app: TestApp;

beforeAll(async () => {
  app = await startApp([consumerOf(name, () => Promise.reject(thrown), { retry: false }, Reply())]);
});

test.each<[string, unknown, string]>([
  ['a password at the cut', causedBy(new Error(`${'x'.repeat(220)} postgres://app:${SECRET}@db`)), 'app:***@db'],
  ['a Bearer header', causedBy(new Error(`401 for Bearer ${SECRET}`)), 'Bearer ***'],
  ['a Basic header', new Error(`{"authorization":"Basic ${SECRET}=="}`), 'Basic ***'],
  ['an API key', causedBy(`GET https://api.example/v1?api_key=${SECRET}&page=2`), '?api_key=***&page=2'],
  ['a token as the login', causedBy(new Error(`cloning https://${SECRET}@git.example/a`)), 'https://***@git.example/a'],
  ['an object as the cause', causedBy({ status: 401, config: { pin: SECRET } }), 'the keys status, config'],
  ['a thrown object', { user: 'app', pin: SECRET }, 'the keys user, pin'],
])('%s reaches neither the log nor the dead letter', async (_, error, shown) => {
  thrown = error;
  await app.publisher.send(name, 1);
  const record = JSON.stringify((await peer.take(`${name}.dlq`)).properties.headers);
  expect(record + app.logs.splice(0).join()).not.toContain('hunter');
  expect(record).toContain(shown);
});

test.each([
  '{"url":"http://api:8080/v1","owner":"ops@example.com"}',
  'See http://api:8080/v1/users/zoe@example.com',
  'amqp://mq:5672/shop,ops@example.com',
  'http://[::1]:8080/v1;ops@example.com',
  'The Bearer token is missing. password: too short. Try ?sort_key=name',
])('the text of a ReplyError is intact: %s', async (text) => {
  thrown = new ReplyError(text);
  await expect(app.rpc.request(name, 1)).rejects.toMatchObject({ message: text });
});

test("a caller is told class-validator's complaints, without the refused values", async () => {
  const inner = { property: 'pin', value: SECRET, constraints: { isInt: 'pin must be an integer' } };
  thrown = new BadRequestException([{ property: 'login', children: [inner] }]);
  await expect(app.rpc.request(name, 1)).rejects.toMatchObject({ message: 'pin must be an integer' });
});

test.each(['http://api:8080/v1', '://a:b', 'Bearer ', 'authorization', 'token', 'a://b:1/'])(
  '4 MiB of %j are redacted in far less time than a backtracking search takes',
  (unit) => {
    const text = `${unit.repeat((4 * 2 ** 20) / unit.length)} ops@example.com`;
    const before = process.cpuUsage();
    redact(text);
    expect(process.cpuUsage(before).user / 1000).toBeLessThan(2000);
  },
);

test('no part of a password shows, wherever an error is cut', () => {
  const password = fc.string({ unit: fc.constantFrom(...'§§§1/@:#?%,'), minLength: 1 }).map((rest) => `§${rest}`);
  const offset = fc.tuple(fc.constantFrom(256, 2048, 4096), fc.nat(60)).map(([cut, back]) => cut - back);
  fc.assert(
    fc.property(password, offset, (secret, length) => {
      const text = `${'x'.repeat(length)} amqp://app:${secret}@mq/shop`;
      for (const error of [text, new Error(text), causedBy(text), causedBy(new Error(text))])
        expect(JSON.stringify(describeError(error))).not.toContain('§');
    }),
    { seed: 14 },
  );
});

test.each([
  [`postgres://app:12/${SECRET}@db`, 'postgres://app:***@db'],
  [`https://${SECRET}:x-oauth-basic@git.example`, 'https://***@git.example'],
  [`redis://:${SECRET}@cache`, 'redis://:***@cache'],
  [`Server=db;Password=${SECRET} refused`, 'Server=db;Password=*** refused'],
  [`X-Api-Key: ${SECRET}`, 'X-Api-Key: ***'],
])('%s is hidden, and a second pass changes nothing', (text, hidden) => {
  expect([redact(text), redact(hidden)]).toEqual([hidden, hidden]);
});
