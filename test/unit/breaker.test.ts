import assert from 'node:assert/strict';
import { test } from '@jest/globals';
import fc from 'fast-check';
import { CircuitBreaker } from '../../src/core/consumer/admission/circuit-breaker.js';
import { ManualClock } from '../support/manual-clock.js';

const PAUSE = 100;
const step = fc.oneof(
  { weight: 8, arbitrary: fc.constantFrom('failed', 'failed', 'failed', 'succeeded') },
  { weight: 4, arbitrary: fc.nat(PAUSE) },
  { weight: 1, arbitrary: fc.constant('reset') },
);

test('it opens after enough failures in a row, stays open for the whole pause, and one probe decides', () => {
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 5 }), fc.array(step, { maxLength: 200, size: 'max' }), (failures, steps) => {
      const clock = new ManualClock();
      let changes = 0;
      const breaker = new CircuitBreaker({ failures, pause: PAUSE }, clock, () => changes++);
      let sinceClosed: unknown[] = [];
      let openedAt = 0;

      for (const next of steps) {
        const [before, changesBefore] = [breaker.state, changes];
        if (typeof next === 'number') clock.advance(next);
        else breaker[next]();
        if (before !== 'closed' || next === 'reset') sinceClosed = [];
        else if (typeof next === 'string') sinceClosed.push(next);

        const inARow = sinceClosed.length - 1 - sinceClosed.lastIndexOf('succeeded');
        const expected = {
          closed: inARow >= failures ? 'open' : 'closed',
          open: clock.now() - openedAt >= PAUSE ? 'probing' : 'open',
          probing: next === 'failed' ? 'open' : next === 'succeeded' ? 'closed' : 'probing',
        }[before];
        assert.deepEqual(breaker.state, next === 'reset' ? 'closed' : expected);
        assert.deepEqual(changes - changesBefore, Number(next !== 'reset' && breaker.state !== before));
        assert.deepEqual(clock.pending, Number(breaker.state === 'open'));
        if (before !== 'open') openedAt = clock.now();
      }
    }),
    { seed: 20_260_401, numRuns: 300 },
  );
});
