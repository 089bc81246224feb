import { performance } from 'node:perf_hooks';
import * as timers from 'node:timers';

/** Node's own timers, captured at load: fake timers replace the globals, and some patch `node:timers` as well. */
export const { clearInterval, clearTimeout, setImmediate, setInterval, setTimeout } = timers;

/** The longest delay that Node's timers take. A longer one would fire at once. */
export const LONGEST_TIMER = 2 ** 31 - 1;

const origin = performance.timeOrigin;
const elapsed = performance.now.bind(performance);

/** Milliseconds since 1970, with a fraction. It never goes back, and a fake `Date` does not affect it. */
export function realNow(): number {
  return origin + elapsed();
}
