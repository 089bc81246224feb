// A method with @OnDeadLetter is the handler of a queue of its own. Each dead letter is also copied to that queue before
// its original is acked, so the method runs even if the process dies in between, and has ordinary retries.
import { Header, pickHeaders } from '../../core/message/headers.js';
import { stringifyJson } from '../../core/message/json.js';
import type { Incoming, Outgoing, Table } from '../../core/transport/wire.js';
import { isRecord } from '../../core/util/rules.js';
import { type DeadLetter, readDeadLetter } from './dead-letter.js';

/** What the name of the method's queue adds to that of the work queue. It is stored on users' brokers. */
export const ON_DEAD_LETTER_SUFFIX = '.on-dead-letter';

/** The method's own retries overwrite these headers, so the letter's values travel together in one other. */
const RECORD = new Set<string>([
  Header.exchange,
  Header.routingKey,
  Header.attempts,
  Header.error,
  Header.errorName,
  Header.errorStack,
  Header.failedAt,
]);

/** The message that tells the method whose queue is `queue` of a dead letter. */
export function noticeOf(letter: Outgoing, queue: string): Outgoing {
  const all = letter.properties.headers;
  // The method must run however long ago the caller of a request stopped waiting.
  const headers = pickHeaders(
    all,
    (name) => !RECORD.has(name) && name !== Header.deadline && name !== Header.deferrals,
  );
  headers[Header.letter] = stringifyJson(pickHeaders(all, (name) => RECORD.has(name)));
  return { ...letter, routingKey: queue, properties: { ...letter.properties, headers } };
}

/** The dead letter of the work queue `queue` that a notice tells of. */
export function readNotice(notice: Incoming, queue: string): DeadLetter {
  const all = notice.properties.headers;
  const own = pickHeaders(all, (name) => !RECORD.has(name) && name !== Header.letter && name !== 'x-death');
  const headers = { ...own, ...parseRecord(all?.[Header.letter]), [Header.queue]: queue };
  return readDeadLetter({ ...notice, properties: { ...notice.properties, headers } }, queue);
}

/** Any client can write to the queue, so the header may hold anything. */
function parseRecord(text: unknown): Table {
  try {
    const record: unknown = JSON.parse(text as string);
    return isRecord(record) ? record : {};
  } catch {
    return {};
  }
}
