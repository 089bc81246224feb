import type { Table } from '../transport/wire.js';

/** Splits a topic key or pattern as RabbitMQ does: the empty key has no words, and empty words count. */
export function topicWords(key: string): readonly string[] {
  return key === '' ? [] : key.split('.');
}

/** Whether a topic pattern matches a key. Takes at most pattern × key steps. */
export function matchesTopic(pattern: readonly string[], key: readonly string[]): boolean {
  let p = 0;
  let k = 0;
  // Only the latest `#` ever needs to take more words.
  let hash = -1;
  let resumeAt = 0;
  while (k < key.length) {
    const word = pattern[p];
    if (word === '#') {
      hash = p++;
      resumeAt = k;
    } else if (word === '*' || word === key[k]) {
      p++;
      k++;
    } else if (hash >= 0) {
      p = hash + 1;
      k = ++resumeAt;
    } else {
      return false;
    }
  }
  while (pattern[p] === '#') p++;
  return p === pattern.length;
}

/** Whether some key matches both topic patterns. */
export function topicsOverlap(a: readonly string[], b: readonly string[]): boolean {
  const visited = new Set<number>();
  const meet = (i: number, j: number): boolean => {
    const state = i * (b.length + 1) + j;
    if (visited.has(state)) return false;
    visited.add(state);
    const left = a[i];
    const right = b[j];
    if (left === '#' || right === '#') {
      return (left !== undefined && meet(i + 1, j)) || (right !== undefined && meet(i, j + 1));
    }
    if (left === undefined || right === undefined) return left === right;
    return (left === '*' || right === '*' || left === right) && meet(i + 1, j + 1);
  };
  return meet(0, 0);
}

/** The headers that a binding on a headers exchange compares, and whether one of them is enough. */
function headerConditions(binding: Table): { any: boolean; wanted: [string, unknown][] } {
  const mode = typeof binding['x-match'] === 'string' ? binding['x-match'] : 'all';
  const compared = ([name]: [string, unknown]): boolean =>
    mode.endsWith('-with-x') ? name !== 'x-match' : !name.startsWith('x-');
  return { any: mode.startsWith('any'), wanted: Object.entries(binding).filter(compared) };
}

/** Whether a headers-exchange binding matches a message. A `null` in the binding asks only for presence. */
export function matchesHeaders(binding: Table, headers: Table = {}): boolean {
  const { any, wanted } = headerConditions(binding);
  const holds = ([name, value]: [string, unknown]): boolean =>
    Object.hasOwn(headers, name) && (value === null || isSameValue(headers[name], value));
  return any ? wanted.some(holds) : wanted.every(holds);
}

/** A large integer header arrives as a `bigint`, and a binding holds it as a number. */
function isSameValue(header: unknown, wanted: unknown): boolean {
  return typeof header === 'bigint' && Number.isInteger(wanted)
    ? header === BigInt(wanted as number)
    : header === wanted;
}

/** Whether some message matches both headers-exchange bindings. */
export function headersOverlap(a: Table, b: Table): boolean {
  const alternatives = (binding: Table): [string, unknown][][] => {
    const { any, wanted } = headerConditions(binding);
    return any ? wanted.map((one) => [one]) : [wanted];
  };
  const clash = ([name, value]: [string, unknown], [otherName, other]: [string, unknown]): boolean =>
    name === otherName && value !== null && other !== null && value !== other;
  return alternatives(a).some((left) =>
    alternatives(b).some((right) => !left.some((one) => right.some((other) => clash(one, other)))),
  );
}
