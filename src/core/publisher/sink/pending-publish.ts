import type { Outgoing } from '../../transport/wire.js';
import type { BufferBudget } from './buffer-budget.js';
import type { Posted, SendOptions, Settle } from './sink.js';

/** About what one waiting message costs beyond its body: its properties, its promise and its caller's state. */
const OVERHEAD = 1536;

/** A message that waits to be sent or confirmed. */
export class PendingPublish implements Posted {
  readonly bytes: number;
  /** It was written at least once, so the broker may have it. */
  sent = false;
  /** The broker has given its last answer for it, even if nobody waited any more. */
  answered = false;
  /** What its bytes count against, if anything. */
  budget: BufferBudget | undefined = undefined;
  /** `undefined` once it has been called. */
  settle: Settle | undefined;

  constructor(
    readonly message: Outgoing,
    settle: Settle,
    readonly options: SendOptions,
    readonly deadline: number,
    /** Grows in the order of posting. */
    readonly position: number,
  ) {
    const { body, properties } = message;
    this.bytes = body.length + OVERHEAD + (properties.headers ? sizeOf(properties.headers) : 0);
    this.settle = settle;
  }
}

/** Whether anybody still waits for the publish. */
export function isWanted({ settle, options }: PendingPublish): boolean {
  return settle !== undefined && !options.channelClosed?.aborted;
}

/** The exchange and the user id, which decide whether the broker closes the channel over a publish. */
export function kindOf({ message: { exchange, properties } }: PendingPublish): string {
  return properties.userId === undefined ? exchange : `${exchange}\0${properties.userId}`;
}

/** The exchange and the routing key. The `\x01` keeps the address of an empty key apart from its destination. */
export function addressOf({ message: { exchange, routingKey } }: PendingPublish): string {
  return `${exchange}\0\x01${routingKey}`;
}

/** The exchange, or for the default exchange the address, which names one queue. */
export function destinationOf(publish: PendingPublish): string {
  return publish.message.exchange === '' ? addressOf(publish) : `${publish.message.exchange}\0`;
}

function sizeOf(value: unknown, depth = 0): number {
  if (typeof value === 'string' || Buffer.isBuffer(value)) return value.length;
  let size = 8;
  if (typeof value === 'object' && depth < 32) {
    for (const key in value) size += key.length + sizeOf(value[key as keyof object], depth + 1);
  }
  return size;
}
