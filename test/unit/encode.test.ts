import { expect, test } from '@jest/globals';
import { PublishRefusedError } from '../../src/core/errors.js';
import { encode } from '../../src/core/message/encode.js';

const circular: Record<string, unknown> = {};
circular.self = circular;

test.each<[unknown, string, string]>([
  [{ id: 7 }, '{"id":7}', 'application/json'],
  [{ id: 1n }, '{"id":1}', 'application/json'],
  [null, 'null', 'application/json'],
  ['Zoë', 'Zoë', 'text/plain'],
  [Uint8Array.of(96, 97, 98).subarray(1, 2), 'a', 'application/octet-stream'],
])('%p is sent in its natural format', (payload, body, contentType) => {
  expect(encode(payload)).toEqual({ body: Buffer.from(body), contentType });
});

test.each<[unknown, RegExp]>([
  [undefined, /send null/],
  [new Map([[1, 2]]), /Map/],
  [Promise.resolve(), /Promise/],
  [circular, /circular/],
])('a payload without a JSON form is refused (%#)', (payload, cause) => {
  expect(() => encode(payload)).toThrow(PublishRefusedError);
  expect(() => encode(payload)).toThrow(cause);
});
