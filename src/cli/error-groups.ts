import type { DeadLetter } from '../features/dead-letters/dead-letter.js';
import { clip } from '../core/util/text.js';

/** Dead letters whose errors differ at most in their numbers and ids. */
export interface ErrorGroup {
  /** The error, with `*` for its numbers and ids if those differ. As a filter, it matches the whole group. */
  error: string;
  count: number;
  first: Date | undefined;
  last: Date | undefined;
}

const MOST_GROUPS = 1000;
const LONGEST_ERROR = 300;
const OTHERS = '(other errors)';
const WORD = /[\w-]+/g;

/** Counts dead letters by error, the largest group first, in bounded memory. */
export async function groupByError(letters: AsyncIterable<DeadLetter>): Promise<ErrorGroup[]> {
  const groups = new Map<string, ErrorGroup>();
  for await (const { error, failedAt } of letters) {
    const whole = `${clip(error.name, 128)}: ${error.message}`;
    const text = whole.length > LONGEST_ERROR ? `${whole.slice(0, LONGEST_ERROR)}*` : whole;
    const shape = text.replace(WORD, (word, at) => (at > error.name.length && /\d/.test(word) ? '*' : word));
    const key = groups.has(shape) || groups.size < MOST_GROUPS ? shape : OTHERS;

    const group = groups.get(key) ?? { error: text, count: 0, first: failedAt, last: failedAt };
    groups.set(key, group);
    group.count++;
    if (group.error !== text || key === OTHERS) group.error = key;
    if (failedAt && !(group.first && group.first <= failedAt)) group.first = failedAt;
    if (failedAt && !(group.last && group.last >= failedAt)) group.last = failedAt;
  }
  return [...groups.values()].sort((a, b) => b.count - a.count);
}
