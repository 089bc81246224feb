import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { delayAccountOf } from '../../src/config/delay-account.js';
import { resolveSettings, type WarrenOptions } from '../../src/config/options.js';
import { matchesHeaders } from '../../src/core/topology/matching.js';
import { entryLevel, LEVELS } from '../../src/features/delay/chain.js';
import { accountChain } from '../../src/features/delay/delay-chain.js';

test("the queues on a message's way through an account's chain add up to its delay", () => {
  const chain = accountChain('shop');
  const property = fc.property(fc.integer({ min: 1, max: 2 ** LEVELS - 1 }), (seconds) => {
    const { queues, bindings } = chain.plan(entryLevel(seconds));
    const entry = chain.entry(seconds);
    let waited = 0;
    for (let at = entry.exchange; at !== chain.dueQueue;) {
      const taken = bindings.filter((one) => one.source === at && matchesHeaders(one.arguments, entry.headers));
      expect(taken).toHaveLength(1);
      const { destination, destinationType } = taken[0]!;
      const queue = destinationType === 'queue' ? queues.find(({ name }) => name === destination) : undefined;
      waited += Number(queue?.arguments['x-message-ttl'] ?? 0);
      at = String(queue?.arguments['x-dead-letter-exchange'] ?? destination);
    }
    expect(waited).toBe(1000 * seconds);
  });
  fc.assert(property, { seed: 1 });
});

test('no two accounts share a queue, however they are named', () => {
  const accounts = ['a', 'a.1s', 'a.dlq', 'a%2Edlq', 'é'.repeat(100), 'é'.repeat(101)];
  const names = accounts.flatMap((account) =>
    accountChain(account)
      .plan(LEVELS - 1)
      .queues.map(({ name }) => name),
  );
  expect(new Set(names).size).toBe(names.length);
  expect(names.filter((name) => Buffer.byteLength(name) > 255)).toEqual([]);
});

test.each<[WarrenOptions, string | undefined]>([
  [{}, 'shop'],
  [{ credentials: { username: 'mail', password: 'p' } }, 'mail'],
  [{ credentials: () => ({ username: 'v-1', password: 'p' }) }, undefined],
  [{ credentials: { username: 'ignored', password: 'eyJh.eyJz.c2ln' } }, undefined],
  [{ url: ['amqp://a:p@one', 'amqp://b:p@two'] }, undefined],
  [{ declare: false }, undefined],
  [{ declare: false, delayAccount: 'billing' }, 'billing'],
  [{ delayAccount: false }, undefined],
])('with %j, the account for delays is %s', (options, account) => {
  expect(delayAccountOf(resolveSettings({ url: 'amqp://shop:p@localhost', ...options }))).toBe(account);
});
