import { expect, test } from '@jest/globals';
import { PublishRefusedError } from '../../src/core/errors.js';
import { toWireHeaders } from '../../src/core/message/wire-headers.js';

const circular: unknown[] = [];
circular.push(circular);

test.each<[unknown, unknown]>([
  [new Date(0), '1970-01-01T00:00:00.000Z'],
  [2n ** 62n, { '!': 'long', value: 2n ** 62n }],
  [{ a: [null, Uint8Array.of(1)], b: undefined }, { a: [null, Buffer.of(1)] }],
  [{ '!': 'data' }, { '!': 'table', value: { '!': 'data' } }],
  [
    { '!': 'int', value: 1, more: 2 },
    { '!': 'table', value: { '!': 'int', value: 1, more: 2 } },
  ],
])('a value becomes what AMQP can carry (%#)', (value, sent) => {
  expect(toWireHeaders({ value })).toEqual({ value: sent });
});

test('the headers of a delivery can be published again as they are', () => {
  const headers = {
    at: { '!': 'timestamp', value: 1_700_000_000 },
    price: { '!': 'decimal', value: { places: 2, digits: 1250 } },
    table: { '!': 'table', value: { '!': 'float', value: 1e300 } },
  };
  expect(toWireHeaders(headers)).toEqual(headers);
});

test("Warren's and the broker's headers are left out, and __proto__ is a name like any other", () => {
  const sent = toWireHeaders({ 'x-warren-attempts': 9, 'x-death': [], 'x-own': 1, ['__proto__']: { a: 1 } });
  expect(Object.keys(sent)).toEqual(['x-own', '__proto__']);
});

test.each<[unknown]>([
  [NaN],
  [[-Infinity]],
  [{ '!': 'float', value: 1e300 }],
  [{ '!': 'double', value: 'text' }],
  [{ '!': 'int', value: 2 ** 31 }],
  [2n ** 63n],
  [new Date(NaN)],
  [new Map()],
  [circular],
])('a value that AMQP cannot carry is refused by name (%#)', (odd) => {
  expect(() => toWireHeaders({ odd })).toThrow(PublishRefusedError);
  expect(() => toWireHeaders({ odd })).toThrow(/header 'odd'/);
});
