import type { Prerequisite } from '../connection/topology-keeper.js';
import type { Outgoing } from '../transport/wire.js';
import { rejectForCaller } from './caller-stack.js';

/** Called once: with nothing after the broker's confirm, else with the failure. */
export type Settle = (error?: unknown) => void;

/** Settles a promise. A closure made at the call would keep the payload alive, beside its bytes, until the confirm. */
export function settling(resolve: (outcome?: Promise<never>) => void): Settle {
  return (error) => resolve(error === undefined ? undefined : rejectForCaller(error));
}

/** The conditions on which a message is sent. */
export interface Terms {
  /** Declared before the message is sent. */
  readonly needs?: Prerequisite;
  /**
   * For a message that a consumer sends on behalf of a delivery. It has no deadline and no buffer limit, as prefetch
   * bounds such messages; it is given up when the lease aborts and the broker takes the delivery back.
   */
  readonly lease?: AbortSignal;
  /** Its consumer cannot go on until it is settled, so the proof must not wait for more messages to share it. */
  readonly urgent?: boolean;
}

/** About what one waiting message costs beyond its body: its properties, its promise and its caller's state. */
const OVERHEAD = 1536;

/** A message in the outbox. */
export class Parcel {
  readonly bytes: number;
  /** It was written at least once, so the broker may have it. */
  sent = false;
  /** `undefined` once it has been called. */
  settle: Settle | undefined;

  constructor(
    readonly message: Outgoing,
    settle: Settle,
    readonly terms: Terms,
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
