import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { AdaptiveWindow } from '../../src/core/consumer/prefetch/adaptive-window.js';

const MIB = 1024 * 1024;
const concurrency = fc.integer({ min: 1, max: 300 });
const phase = fc.record({
  count: fc.integer({ min: 1, max: 3000 }),
  ms: fc.oneof(fc.constant(0), fc.double({ min: 0.001, max: 500, noNaN: true })),
  bytes: fc.constantFrom(0, 200, 10_000, MIB, 16 * MIB),
});

function run(window: AdaptiveWindow, { count, ms, bytes }: { count: number; ms: number; bytes: number }): number {
  let resizes = 0;
  for (let n = 0; n < count; n++) {
    const before = window.size;
    const changed = window.record(ms, bytes);
    const { size, floor } = window;
    if (
      changed !== (size !== before) ||
      !Number.isInteger(size) ||
      size < floor ||
      size > 65_535 ||
      size > before * 8
    ) {
      throw new Error(`from ${before} to ${size}`);
    }
    if (changed) resizes++;
  }
  return resizes;
}

function afterAnyHistory(check: (window: AdaptiveWindow) => void): void {
  fc.assert(
    fc.property(concurrency, fc.array(phase, { maxLength: 6 }), (floor, history) => {
      const window = new AdaptiveWindow(floor, floor);
      for (const one of history) run(window, one);
      check(window);
    }),
    { seed: 3, numRuns: 40 },
  );
}

test('slow handlers bring it back to the concurrency within a few calls each', () => {
  afterAnyHistory((window) => {
    run(window, { count: window.floor * 16, ms: 50, bytes: 200 });
    expect(window.size).toBe(window.floor);
  });
});

test('instant handlers widen it, and a steady workload leaves it alone', () => {
  afterAnyHistory((window) => {
    run(window, { count: 30_000, ms: 0.002, bytes: 200 });
    expect(window.size).toBeGreaterThanOrEqual(1024);
    expect(run(window, { count: 30_000, ms: 0.002, bytes: 200 })).toBe(0);
  });
});

test('large messages keep it to a bounded number of bytes', () => {
  afterAnyHistory((window) => {
    run(window, { count: 20_000, ms: 0.002, bytes: MIB });
    expect(window.size).toBeLessThanOrEqual(Math.max(window.floor, 64));
  });
  afterAnyHistory((window) => {
    window.fit(MIB);
    expect(window.size).toBeLessThanOrEqual(Math.max(window.floor, 32));
  });
});
