import { copyTo, originHeaders, publishedBody, recordedOrigin } from '../../core/message/copy.js';
import { correlationIdOf, Header, isPublisherHeader, pickHeaders } from '../../core/message/headers.js';
import type { Incoming, MessageProperties, Outgoing, Table } from '../../core/transport/wire.js';
import { isRecord } from '../../core/util/rules.js';

/** Who gave up on a message: Warren (`failed`), or the broker, which names its own reason. */
export type DeadLetterReason = 'failed' | 'rejected' | 'expired' | 'delivery-limit' | 'max-length' | 'unknown';

/** A message in a dead-letter queue, and why it is there. */
export interface DeadLetter {
  /** The publisher's id for it. */
  readonly messageId: string | undefined;
  /** Ties it to the request or workflow that caused it. */
  readonly correlationId: string | undefined;
  /** Where it was first published. */
  readonly exchange: string;
  /** Its original routing key. */
  readonly routingKey: string;
  /** Who gave up on it. */
  readonly reason: DeadLetterReason;
  /** What the last attempt threw, or the broker's reason in words. */
  readonly error: { readonly name: string; readonly message: string; readonly stack?: string };
  /** Attempts that Warren saw fail. */
  readonly attempts: number;
  /** When it was dead-lettered; `undefined` if another program put it there. */
  readonly failedAt: Date | undefined;
  /** The publisher's headers, without Warren's and the broker's. */
  readonly headers: Table;
  /** The AMQP properties, with every header. */
  readonly properties: MessageProperties;
  /** The body as it was published. */
  readonly body: Buffer;
}

type Cause = Pick<DeadLetter, 'reason' | 'error'>;

const cause = (reason: DeadLetterReason, name: string, message: string): Cause => ({
  reason,
  error: { name, message },
});

const UNKNOWN = cause('unknown', 'Unknown', 'The message carries no record of a failure.');
const BROKER_CAUSES = new Map<unknown, Cause>([
  ['rejected', cause('rejected', 'Rejected', 'A consumer rejected the message.')],
  ['expired', cause('expired', 'Expired', 'The message waited in its queue for longer than its time to live.')],
  ['delivery_limit', cause('delivery-limit', 'DeliveryLimit', 'The message was delivered too often without an ack.')],
  ['maxlen', cause('max-length', 'MaxLength', 'The queue was full, and pushed the message out.')],
]);

/** A replayed message starts afresh. With its old deadline, a request would be dropped unhandled. */
const FORGOTTEN = new Set<string>([
  Header.error,
  Header.errorName,
  Header.errorStack,
  Header.failedAt,
  Header.deadline,
  Header.deferrals,
]);

/** The whole bodies of the letters that keep results behind what was published, by the letters' properties. */
const storedBodies = new WeakMap<MessageProperties, Buffer>();

/** Reads a message from the dead-letter queue of `queue`. Any header may hold anything. */
export function readDeadLetter(message: Incoming, queue: string): DeadLetter {
  const { properties, body } = message;
  const { headers = {}, messageId } = properties;
  const death = lastDeath(headers);
  const arrival = death ?? message;
  const recorded = recordedOrigin({ ...message, exchange: arrival.exchange }, queue);
  const published = publishedBody(message);
  if (published !== body) storedBodies.set(properties, body);
  const { exchange, routingKey } = recorded ?? (death || { exchange: '', routingKey: queue });
  return {
    messageId,
    correlationId: correlationIdOf(properties),
    exchange,
    routingKey,
    ...(death?.cause ?? recordedCause(headers)),
    attempts: recorded?.attempts ?? 0,
    failedAt: validDate(death ? death.time : text(headers[Header.failedAt])),
    headers: pickHeaders(headers, isPublisherHeader),
    properties,
    body: published,
  };
}

/** The copy that returns a dead letter to `queue` alone, on its first attempt and with its original route. */
export function replayCopy({ exchange, routingKey, properties, body }: DeadLetter, queue: string): Outgoing {
  const headers = pickHeaders(properties.headers, (name) => !FORGOTTEN.has(name));
  // The broker removes CC as it dead-letters, and one of those keys may be what chose the handler.
  const cc = lastDeath(headers)?.otherKeys ?? [];
  if (cc.length > 0) headers['CC'] = cc;
  const origin = originHeaders(queue, { exchange, routingKey, attempts: 0, deferrals: 0 });
  return copyTo(
    queue,
    { properties: { ...properties, headers }, body: storedBodies.get(properties) ?? body },
    origin,
    properties,
  );
}

interface Death {
  readonly exchange: string;
  readonly routingKey: string;
  readonly otherKeys: unknown[];
  readonly cause: Cause;
  readonly time: number;
}

/** Warren strips `x-death` from its own copies, so a message that has one was moved here by the broker. */
function lastDeath({ 'x-death': deaths }: Table): Death | undefined {
  const death: unknown = Array.isArray(deaths) ? deaths[0] : undefined;
  if (!isRecord(death)) return undefined;
  const { exchange, reason, time, 'routing-keys': keys } = death;
  const [routingKey, ...otherKeys]: unknown[] = Array.isArray(keys) ? keys : [];
  const seconds = isRecord(time) ? time['value'] : time;
  return {
    exchange: text(exchange) ?? '',
    routingKey: text(routingKey) ?? '',
    otherKeys,
    cause: BROKER_CAUSES.get(reason) ?? UNKNOWN,
    time: typeof seconds === 'number' ? seconds * 1000 : NaN,
  };
}

function recordedCause(headers: Table): Cause {
  const message = text(headers[Header.error]);
  if (message === undefined) return UNKNOWN;
  const name = text(headers[Header.errorName]) ?? 'Error';
  return { reason: 'failed', error: { name, message, stack: text(headers[Header.errorStack]) } };
}

function text(value: unknown): string | undefined {
  return typeof value === 'string' ? value : undefined;
}

function validDate(value: string | number = NaN): Date | undefined {
  const date = new Date(value);
  return Number.isNaN(date.getTime()) ? undefined : date;
}
