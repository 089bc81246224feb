import type { Channel } from '../../core/transport/transport.js';
import type { Incoming, Returned, Table } from '../../core/transport/wire.js';

/** What `warren tail` was asked to show. */
export interface Selection {
  readonly exchange: string;
  /** Never empty. */
  readonly keys: readonly string[];
  readonly headers: Table;
}

/** The command's own queue, which is already being consumed. */
export interface TailQueue {
  readonly name: string;
  readonly channel: Channel;
  /** The next delivery. */
  next(): Promise<Incoming>;
}

/** One way to get copies of the selected messages into the command's queue. */
export interface TailSource {
  /** Makes the copies flow. */
  attach(queue: TailQueue): Promise<void>;
  /** The published message that a delivery stands for, or nothing if it is not selected. */
  read(delivery: Incoming): Returned | undefined;
}
