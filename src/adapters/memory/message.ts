import type { MessageProperties, Outgoing, Returned } from '../../core/transport/wire.js';
import { copyTable } from './encoding.js';
import { preconditionFailed } from './channel-errors.js';

const LARGEST_BODY = 16 * 1024 * 1024;

/** The longest time to live that RabbitMQ takes: ten years. */
export const LONGEST_TTL = 315_360_000_000;

/** Why a queue gave up on a message. */
export type DeathReason = 'rejected' | 'expired' | 'maxlen' | 'delivery_limit';

/** One entry of the `x-death` header. */
export interface Death {
  readonly count: number;
  readonly reason: DeathReason;
  readonly queue: string;
  readonly time: { readonly '!': 'timestamp'; readonly value: number };
  readonly exchange: string;
  readonly 'routing-keys': readonly string[];
  readonly 'original-expiration'?: string;
}

/** A message inside the broker. Queues share it, so it never changes, and clients only ever get copies. */
export interface Message extends Returned {
  /** Further routing keys, from the `CC` header. */
  readonly cc: readonly string[];
  /** Further routing keys, from the `BCC` header, which consumers do not see. */
  readonly bcc: readonly string[];
  /** The latest first. Only the broker's own records: an `x-death` header that a client sends is not trusted. */
  readonly deaths: readonly Death[];
  /** How often consumers of quorum queues rejected it. The next quorum queue presents these as earlier deliveries. */
  readonly quorumRejections: number;
}

const NONE: readonly never[] = [];

/** Makes a message of what `username` published, keeping its buffers. Throws a `BrokerError` as RabbitMQ objects. */
export function admit({ exchange, routingKey, properties, body }: Outgoing, username: string): Message {
  if (body.length > LARGEST_BODY) {
    throw preconditionFailed(`message size ${body.length} is larger than configured max size ${LARGEST_BODY}`);
  }
  if (properties.userId !== undefined && properties.userId !== username) {
    throw preconditionFailed(`user_id property set to '${properties.userId}' but authenticated user was '${username}'`);
  }
  if (properties.expiration !== undefined) checkExpiration(properties.expiration);
  const cc = extraKeys(properties, 'CC');
  const bcc = extraKeys(properties, 'BCC');
  if (properties.headers?.BCC !== undefined) {
    const { BCC, ...headers } = properties.headers;
    properties = { ...properties, headers };
  }
  return { exchange, routingKey, properties, body, cc, bcc, deaths: NONE, quorumRejections: 0 };
}

function checkExpiration(expiration: string): void {
  const invalid = (why: string): Error => preconditionFailed(`invalid expiration '${expiration}': ${why}`);
  const [, digits, rest] = /^([+-]?\d+)(.*)$/s.exec(expiration) ?? [];
  if (digits === undefined) throw invalid('no_integer');
  if (rest) throw invalid(`{leftover_string,"${rest}"}`);
  if (Number(digits) < 0) throw invalid(`{value_negative,${digits}}`);
  if (Number(digits) > LONGEST_TTL) throw invalid(`{value_too_large,${digits}}`);
}

function extraKeys({ headers }: MessageProperties, header: 'CC' | 'BCC'): readonly string[] {
  const keys = headers?.[header];
  if (keys === undefined) return NONE;
  if (!Array.isArray(keys)) throw preconditionFailed(`invalid message: {unacceptable_type_in_header,"${header}"}`);
  return keys.filter((key): key is string => typeof key === 'string');
}

/** A copy that shares nothing with the broker. A `deliveryCount` above 0 is added as quorum queues add it. */
export function copyOut({ exchange, routingKey, properties, body }: Returned, deliveryCount = 0): Returned {
  const copy = { ...properties };
  if (copy.headers) copy.headers = copyTable(copy.headers);
  if (deliveryCount > 0) (copy.headers ??= {})['x-delivery-count'] = deliveryCount;
  return { exchange, routingKey, properties: copy, body: Buffer.from(body) };
}
