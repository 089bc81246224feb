import type { Outgoing } from '../../transport/wire.js';
import type { Posted, SendOptions, Settle } from './sink.js';

/** About what one waiting message costs beyond its body: its properties, its promise and its caller's state. */
const OVERHEAD = 1536;

/** A message that waits to be sent or confirmed. */
export class PendingPublish implements Posted {
  readonly bytes: number;
  /** It was written at least once, so the broker may have it. */
  sent = false;
  /** `undefined` once it has been called. */
  settle: Settle | undefined;

  constructor(
    readonly message: Outgoing,
    settle: Settle,
    readonly options: SendOptions,
    readonly deadline: number,
  ) {
    const { body, properties } = message;
    this.bytes = body.length + OVERHEAD + (properties.headers ? sizeOf(properties.headers) : 0);
    this.settle = settle;
  }
}

function sizeOf(value: unknown, depth = 0): number {
  if (typeof value === 'string' || Buffer.isBuffer(value)) return value.length;
  let size = 8;
  if (typeof value === 'object' && depth < 32) {
    for (const key in value) size += key.length + sizeOf(value[key as keyof object], depth + 1);
  }
  return size;
}
