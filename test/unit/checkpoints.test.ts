import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { Checkpoints } from '../../src/core/publisher/sink/checkpoints.js';
import { ManualClock } from '../support/manual-clock.js';

const INTERVAL = 10;
const step = fc.constantFrom('send', 'send', 'urgent', 'answer', 'answer', 3, INTERVAL);

test('every message gets a checkpoint, one at a time, and only an urgent one cuts the pause short', async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(step, { maxLength: 40, size: 'max' }), async (steps) => {
      const clock = new ManualClock();
      let answer: (() => void) | undefined;
      let uncovered: string[] = [];
      let answeredAt = -Infinity;
      let started = 0;
      const checkpoints = new Checkpoints(() => {
        started++;
        return new Promise((resolve) => (answer = resolve));
      }, clock);

      for (const next of [...steps, 'answer', INTERVAL, 'answer', INTERVAL]) {
        const before = started;
        if (next === 'answer' && answer) {
          answer();
          [answer, answeredAt] = [undefined, clock.now()];
        }
        const isFree = !answer;
        if (typeof next === 'number') clock.advance(next);
        else if (next !== 'answer') {
          uncovered.push(next);
          checkpoints.request(next === 'urgent');
        }
        await nextTurn();

        const isDue = uncovered.includes('urgent') || (uncovered.length > 0 && clock.now() - answeredAt >= INTERVAL);
        assert.equal(started - before, Number(isFree && isDue));
        if (started > before) uncovered = [];
      }
      assert.deepEqual([uncovered, clock.pending], [[], 0]);
    }),
    { seed: 20_270_101, numRuns: 200 },
  );
});

test('after a checkpoint has failed there are no more', async () => {
  let started = 0;
  const checkpoints = new Checkpoints(() => Promise.reject(new Error(`closed at ${++started}`)));
  checkpoints.request();
  await nextTurn();
  checkpoints.request(true);
  await nextTurn();
  expect(started).toBe(1);
});
