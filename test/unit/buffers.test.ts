import assert from 'node:assert/strict';
import { describe, test } from '@jest/globals';
import fc from 'fast-check';
import type { Job } from '../../src/core/consumer/job.js';
import { BatchBuffer } from '../../src/core/consumer/buffer/batch-buffer.js';
import { KeyedBuffer } from '../../src/core/consumer/buffer/keyed-buffer.js';
import { ManualClock } from '../support/manual-clock.js';

const RUNS = { seed: 20_260_401, numRuns: 500 };
const pick = fc.nat(1000);

/** What a buffer reads of a job, and what the model knows of it. */
type Tracked = Job & { state: string; lost: boolean; id: number; alone: boolean; at: number };
const tracked = (fields: object) => fields as Tracked;

describe('the keyed buffer', () => {
  const step = fc.oneof(
    { weight: 4, arbitrary: fc.record({ op: fc.constant('add'), key: fc.constantFrom('a', 'b', 'c', undefined) }) },
    { weight: 4, arbitrary: fc.record({ op: fc.constant('take') }) },
    { weight: 6, arbitrary: fc.record({ op: fc.constantFrom('finish', 'finish', 'suspend', 'resume'), pick }) },
    { weight: 1, arbitrary: fc.record({ op: fc.constant('lose') }) },
  );

  test('gives out the oldest job of a free key, whenever there is one, and loses none', () => {
    fc.assert(
      fc.property(fc.array(step, { maxLength: 200, size: 'max' }), (steps) => {
        const buffer = new KeyedBuffer((job) => job.key);
        /** The unfinished jobs, oldest first. */
        let jobs: Tracked[] = [];
        const inState = (state: string) => jobs.filter((job) => job.state === state);
        const mayStart = (job: Tracked) => job.key === undefined || jobs.find(({ key }) => key === job.key) === job;
        const move = (job: Tracked, state: string) => Object.assign(job, { state, active: state === 'running' });

        const operations: Record<string, (step: { op?: string; key?: string; pick?: number }) => unknown> = {
          add: ({ key }) => buffer.add(jobs[jobs.push(tracked({ key, state: 'waiting', active: false })) - 1]!),
          take() {
            const startable = inState('waiting').filter(mayStart);
            const job = buffer.take()?.[0] as Tracked | undefined;
            assert.ok(job ? startable.includes(job) : startable.length === 0);
            if (job) move(job, 'running');
          },
          finish: among('running', (job) => {
            jobs = jobs.filter((other) => other !== job);
            buffer.release(move(job, 'finished'));
          }),
          // A job whose channel is gone is never retried.
          suspend: among('running', (job) => job.lost || move(job, 'suspended')),
          resume: among('suspended', (job) => buffer.add(move(job, 'waiting'))),
          lose() {
            for (const job of jobs) job.lost = true;
            const [extracted, waiting] = [buffer.extract((job) => tracked(job).lost), inState('waiting')];
            assert.equal(extracted.length, waiting.length);
            assert.ok(waiting.every((job) => extracted.includes(job)));
            for (const job of inState('suspended')) buffer.release(job);
            jobs = inState('running');
          },
        };
        function among(state: string, act: (job: Tracked) => unknown) {
          return ({ pick = 0 }) => inState(state).length > 0 && act(inState(state)[pick % inState(state).length]!);
        }

        for (const next of steps) {
          operations[next.op]!(next);
          assert.deepEqual(buffer.size, inState('waiting').length);
        }
        for (let rounds = jobs.length * 2; rounds > 0; rounds--)
          for (const op of ['resume', 'take', 'finish']) operations[op]!({ pick: 0 });
        assert.deepEqual([jobs.length, buffer.size, buffer['keys'].size], [0, 0, 0]);
      }),
      RUNS,
    );
  });
});

describe('the batch buffer', () => {
  const WAIT = 100;
  const step = fc.oneof(
    { weight: 8, arbitrary: fc.record({ op: fc.constant('add'), alone: fc.nat(9).map((n) => n === 0) }) },
    { weight: 3, arbitrary: fc.record({ op: fc.constant('take') }) },
    { weight: 3, arbitrary: fc.record({ op: fc.constant('pass'), time: fc.nat(WAIT) }) },
    { weight: 1, arbitrary: fc.record({ op: fc.constant('extract'), every: fc.integer({ min: 1, max: 3 }) }) },
  );

  test('keeps order and size, holds no job past its wait, and leaves no timer when empty', () => {
    fc.assert(
      fc.property(fc.integer({ min: 1, max: 6 }), fc.array(step, { maxLength: 200, size: 'max' }), (size, steps) => {
        const clock = new ManualClock();
        let woken = false;
        const buffer = new BatchBuffer(
          { size, wait: WAIT },
          clock,
          (job) => tracked(job).alone,
          () => (woken = true),
        );
        let waiting: Tracked[] = [];
        let filledSince = 0;

        for (const [id, next] of steps.entries()) {
          if (next.op === 'add') {
            if (waiting.length === 0) [filledSince, woken] = [clock.now(), false];
            waiting.push(tracked({ id, alone: next.alone, at: clock.now(), attempt: { delivery: { attempt: 1 } } }));
            buffer.add(waiting.at(-1)!);
          } else if (next.op === 'pass') clock.advance(next.time);
          else if (next.op === 'extract') {
            const matches = (job: Job) => tracked(job).id % next.every === 0;
            assert.deepEqual(buffer.extract(matches), waiting.filter(matches));
            waiting = waiting.filter((job) => !matches(job));
          } else {
            const [first] = waiting;
            const due = first && (waiting.length >= size || first.alone || clock.now() - filledSince >= WAIT);
            const length = first?.alone ? 1 : [...waiting, { alone: true }].findIndex(({ alone }) => alone);
            const expected = due ? waiting.splice(0, Math.min(size, length)) : undefined;
            assert.deepEqual(
              buffer.take()?.map((job) => tracked(job).id),
              expected?.map((job) => job.id),
            );
          }
          assert.deepEqual(buffer.size, waiting.length);
          if (waiting.length === 0) assert.deepEqual(clock.pending, 0);
          else if (clock.now() - waiting[0]!.at >= WAIT) assert.ok(woken);
        }
      }),
      RUNS,
    );
  });
});
