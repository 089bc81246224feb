import type { Clock } from '../../util/clock.js';
import { andFinally } from '../../util/async.js';
import { formatDuration } from '../../util/duration.js';
import type { Attempt } from '../attempt.js';
import type { Step } from '../pipeline.js';

/** Fails `attempts` if `call` outlasts `timeout` milliseconds. The call keeps its slot, and counts as stuck, until it returns. */
export function withTimeout<R>(attempts: readonly Attempt[], timeout: number, clock: Clock, call: () => R): R {
  const first = attempts[0]!;
  const { handler } = first;
  let returned = false;
  const cancel = clock.after(timeout, () => {
    const error = new DOMException(`${handler.name} did not finish within ${formatDuration(timeout)}.`, 'TimeoutError');
    if (!returned) first.setStuck(true);
    for (const attempt of attempts) if (!returned || !attempt.outcome) attempt.timeOut(error);
  });
  return andFinally(call, (threw) => {
    returned = true;
    first.setStuck(false);
    // A manual handler's attempt lasts until it settles, so that one which forgets to settle does not stall its queue.
    const open = handler.manual && !threw ? attempts.filter(({ isOpen }) => isOpen) : [];
    let left = open.length;
    if (left === 0) cancel();
    for (const attempt of open) attempt.onSettled(() => --left === 0 && cancel());
  });
}

/** The step that applies a handler's `timeout` to the rest of its pipeline. */
export function timeoutStep(timeout: number, clock: Clock): Step {
  return (attempt, next) => withTimeout([attempt], timeout, clock, () => next(attempt));
}
