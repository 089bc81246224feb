import { matchesTopic, topicWords } from '../../core/topology/matching.js';
import { type Duration, milliseconds } from '../../core/util/duration.js';
import { checkOptions, is, rule, type Rules } from '../../core/util/rules.js';
import type { DeadLetter } from './dead-letter.js';

/** Chooses dead letters. A letter must meet every condition that is given. */
export interface DeadLetterFilter {
  /** One `messageId`, or any of several. */
  readonly id?: string | readonly string[];
  /** Text within the error's `name: message`, in any case. `*` stands for any text. */
  readonly error?: string;
  /** The original routing key, or a topic pattern such as `order.*`. */
  readonly routingKey?: string;
  /** Dead-lettered at least this long ago. */
  readonly olderThan?: Duration;
  /** Dead-lettered less than this long ago. */
  readonly newerThan?: Duration;
  /** Only the first so many that match. */
  readonly limit?: number;
}

const age = rule("milliseconds or a string such as '2h' or '7d'", (value) => milliseconds(value) >= 0);

const RULES: Rules<DeadLetterFilter> = {
  id: is.either(is.shortString, is.listOf(is.shortString)),
  error: rule('text that is not blank', (value) => typeof value === 'string' && value.trim() !== ''),
  routingKey: is.shortString,
  olderThan: age,
  newerThan: age,
  limit: is.integer(0, Number.MAX_SAFE_INTEGER),
};

/** Checks a filter, and turns all of it but `limit` into a test. Ages count back from `now`. */
export function compileFilter(where: string, filter: DeadLetterFilter, now: number): (letter: DeadLetter) => boolean {
  checkOptions(where, filter, RULES);
  const { id, error, routingKey, olderThan, newerThan } = filter;
  const tests: ((letter: DeadLetter) => boolean)[] = [];
  const ageOf = ({ failedAt }: DeadLetter): number => (failedAt ? Math.max(now - failedAt.getTime(), 0) : NaN);

  if (id !== undefined) {
    const ids = new Set<string | undefined>([id].flat().map((one) => one.trim()));
    tests.push(({ messageId }) => ids.has(messageId?.trim()));
  }
  if (error !== undefined) {
    const parts = error.trim().toLowerCase().split('*');
    tests.push(({ error: { name, message } }) => containsInOrder(`${name}: ${message}`.toLowerCase(), parts));
  }
  if (routingKey !== undefined) {
    const pattern = topicWords(routingKey.trim());
    tests.push((letter) => matchesTopic(pattern, topicWords(letter.routingKey.trim())));
  }
  if (olderThan !== undefined) tests.push((letter) => ageOf(letter) >= milliseconds(olderThan));
  if (newerThan !== undefined) tests.push((letter) => ageOf(letter) < milliseconds(newerThan));
  return (letter) => tests.every((test) => test(letter));
}

function containsInOrder(text: string, parts: readonly string[]): boolean {
  let from = 0;
  return parts.every((part) => {
    const at = text.indexOf(part, from);
    from = at + part.length;
    return at >= 0;
  });
}
