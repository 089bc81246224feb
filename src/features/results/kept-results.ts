// A handler whose results cannot be published has done its work. Its dead letter therefore keeps those results, and a
// replay publishes them without running the handler. The form in which they are kept is stored on users' brokers.
import type { Attempt, Produced } from '../../core/consumer/attempt.js';
import { PermanentError } from '../../core/errors.js';
import { publishedBody } from '../../core/message/copy.js';
import { Header, isPublisherHeader, pickHeaders } from '../../core/message/headers.js';
import { parseTagged, stringifyTagged } from '../../core/message/tagged-json.js';
import type { Outgoing, Table } from '../../core/transport/wire.js';
import { messageOf } from '../../core/util/text.js';

/** One result. Its destination is not kept: a replay publishes it where the handler's `@Publish` now says. */
export interface KeptResult {
  readonly routingKey: string;
  readonly messageId?: string;
  readonly correlationId?: string;
  readonly contentType?: string;
  readonly headers: Table;
  readonly body: Buffer;
}

/** All properties must fit in one frame, so longer results follow the body. */
const LONGEST_HEADER = 16 * 1024;

/** Adds results to a dead letter. */
export function keepResults(letter: Outgoing, unsent: Produced): Outgoing {
  const results = unsent.map(({ routingKey, properties, body }): KeptResult => {
    const { messageId, correlationId, contentType, headers } = properties;
    const key = String(headers?.[Header.delayRoutingKey] ?? routingKey);
    return {
      routingKey: key,
      messageId,
      correlationId,
      contentType,
      headers: pickHeaders(headers, isPublisherHeader),
      body,
    };
  });
  const json = Buffer.from(stringifyTagged(results));
  const own = publishedBody(letter);
  const headers = pickHeaders(
    letter.properties.headers,
    (name) => name !== Header.results && name !== Header.resultsAt,
  );
  const fits = json.length <= LONGEST_HEADER;
  if (fits) headers[Header.results] = json.toString();
  else headers[Header.resultsAt] = own.length;
  return { ...letter, properties: { ...letter.properties, headers }, body: fits ? own : Buffer.concat([own, json]) };
}

/** Whether the message is a replayed dead letter that keeps results. Headers that another service copied do not count. */
export function hasKeptResults({ owner: { message, queue } }: Attempt): boolean {
  const { headers } = message.properties;
  if (message.exchange !== '' || headers?.[Header.queue] !== queue.declaration.name) return false;
  return headers[Header.results] !== undefined || headers[Header.resultsAt] !== undefined;
}

/** The results that a replayed dead letter keeps. */
export function readKeptResults({ owner: { message } }: Attempt): KeptResult[] {
  const json = message.properties.headers![Header.results] ?? message.body.subarray(publishedBody(message).length);
  try {
    return [...(parseTagged(String(json)) as KeptResult[])];
  } catch (cause) {
    throw new PermanentError(`The results that this dead letter keeps cannot be read: ${messageOf(cause)}`, { cause });
  }
}
