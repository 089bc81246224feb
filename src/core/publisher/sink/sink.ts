import type { Prerequisite } from '../../connection/topology-manager.js';
import type { Outgoing } from '../../transport/wire.js';
import { rejectForCaller } from '../caller-stack.js';

/**
 * The most that is written but unconfirmed. It bounds the socket's buffer, and the duplicates after a lost connection.
 * With more under way, the broker also throttles the connection and takes fewer.
 */
export const IN_FLIGHT = { messages: 1024, bytes: 8 * 1024 * 1024 } as const;

/** Called once: with nothing when the message is stored, else with the failure. */
export type Settle = (error?: unknown) => void;

/** How a sink treats one message. */
export interface SendOptions {
  /** Declared before the message is sent. */
  readonly needs?: Prerequisite;
  /**
   * For a message that a consumer sends before it acks a delivery: the signal of that delivery's channel. Such a message
   * has no deadline and no buffer limit, because prefetch bounds their number. It is given up when the signal aborts.
   */
  readonly channelClosed?: AbortSignal;
  /** Its consumer cannot go on until it is settled, so its confirm must not wait for more messages to share it. */
  readonly urgent?: boolean;
}

/** A message that a sink has taken. */
export interface Posted {
  /** What it takes up in memory. */
  readonly bytes: number;
  /** It was written at least once, so it may be stored. */
  readonly sent: boolean;
}

/** Where published messages go. A sink keeps their order, except behind a stalled destination, and settles each exactly once. */
export interface Sink {
  /** Never throws. A refusal calls `settle` before `post` returns. */
  post(message: Outgoing, settle: Settle, options?: SendOptions): Posted;
  /** Settles a message now, unless it is settled. If it was not yet sent, it never is. */
  cancel(posted: Posted, error?: unknown): void;
  /** Throws while the sink is known to be full, so that a message which would be refused is not encoded first. */
  checkRoom(): void;
}

/** Settles a promise. A closure made at the call would keep the payload alive, beside its bytes, until the confirm. */
export function settling(resolve: (outcome?: Promise<never>) => void): Settle {
  return (error) => resolve(error === undefined ? undefined : rejectForCaller(error));
}

/** Resolves when the sink has stored the message. */
export function send(sink: Sink, message: Outgoing, options?: SendOptions): Promise<void> {
  return new Promise((resolve) => {
    sink.post(message, settling(resolve), options);
  });
}
