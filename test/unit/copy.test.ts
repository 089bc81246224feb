import { expect, test } from '@jest/globals';
import { originHeaders, storedProperties, recordedOrigin, restoredProperties } from '../../src/core/message/copy.js';
import type { Table } from '../../src/core/transport/wire.js';

const origin = { exchange: 'orders', routingKey: 'order.created', attempts: 2, deferrals: 0 };
const arriving = (headers: Table, exchange = '') => ({
  tag: 1,
  redelivered: false,
  exchange,
  routingKey: 'billing',
  body: Buffer.alloc(0),
  properties: { headers: { ...originHeaders('billing', origin), ...headers } },
});

test('an origin counts only on a message sent straight to the queue that it names', () => {
  expect(recordedOrigin(arriving({}), 'billing')).toEqual(origin);
  expect(recordedOrigin(arriving({}), 'mail')).toBeUndefined();
  expect(recordedOrigin(arriving({}, 'invoices'), 'billing')).toBeUndefined();
});

test('a route that no broker could have had is no origin, while a binary key is', () => {
  expect(recordedOrigin(arriving({ 'x-warren-exchange': 'x'.repeat(256) }), 'billing')).toBeUndefined();
  expect(recordedOrigin(arriving({ 'x-warren-routing-key': '\ufffd'.repeat(255) }), 'billing')?.attempts).toBe(2);
});

test.each([-1, 0.5, '3', 2 ** 60])('the attempt count %p counts as none', (attempts) => {
  expect(recordedOrigin(arriving({ 'x-warren-attempts': attempts }), 'billing')?.attempts).toBe(0);
});

test('a storedProperties copy carries nothing that the broker acts on, and gives back its expiration and CC', () => {
  const headers = { own: 1, CC: ['a'], BCC: ['b'], 'x-death': [], 'x-delivery-count': 1 };
  const copy = storedProperties({ deliveryMode: 1, expiration: '5', userId: 'me', headers }, {});
  expect(copy).toEqual({
    deliveryMode: 2,
    headers: { own: 1, 'x-warren-expiration': '5', 'x-warren-user-id': 'me', 'x-warren-cc': ['a'] },
  });
  expect(restoredProperties(copy)).toMatchObject({ expiration: '5', headers: { CC: ['a'] } });
  expect(restoredProperties(copy).userId).toBeUndefined();
});

test('an expiration or CC that the broker would refuse is not given back', () => {
  const headers = { 'x-warren-expiration': 'never', 'x-warren-cc': 1 };
  expect(restoredProperties({ headers })).toEqual({ headers });
});
