import type { Attempt, Produced } from './attempt.js';

/** The rest of a pipeline. It returns the messages that the handler produced, and throws if the attempt failed. */
export type Next = (attempt: Attempt) => Produced | Promise<Produced>;

/** One step of the consume pipeline. It may act before and after `next`, or not call it. */
export type Step = (attempt: Attempt, next: Next) => Produced | Promise<Produced>;

/** What most attempts produce. */
export const NOTHING_PRODUCED: Produced = Object.freeze([]);

/** Joins steps, the outermost first, around `last`. A step that a handler does not use is left out as a falsy value. */
export function compose(steps: readonly (Step | undefined | false)[], last: Next): Next {
  return steps.reduceRight<Next>((next, step) => (step ? (attempt) => step(attempt, next) : next), last);
}
