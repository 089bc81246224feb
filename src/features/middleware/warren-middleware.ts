import type { Delivery } from '../../core/message/delivery.js';
import type { Table } from '../../core/transport/wire.js';

/** A message that the app is about to publish. Middleware may change its `headers` and its `correlationId`. */
export interface OutgoingMessage {
  /** `request` and `reply` belong to RPC. Everything else is `publish`, the result of a `@Publish` too. */
  readonly kind: 'publish' | 'request' | 'reply';
  /** Empty for a message that is sent straight to a queue. */
  readonly exchange: string;
  /** For a message that is sent straight to a queue, that queue's name on the broker. */
  readonly routingKey: string;
  /** The payload, which is already encoded: changing it has no effect. */
  readonly payload: unknown;
  /** The id that the message is sent with. A reply has none. */
  readonly messageId: string | undefined;
  /** Ties the message to the request or workflow that caused it. A reply always keeps that of its request. */
  correlationId: string | undefined;
  /** The publisher's headers. A header whose value is `undefined` is left out. */
  headers: Table;
}

/** Code that runs around every handler and before every publish. Both methods are optional. */
export interface WarrenMiddleware {
  /**
   * Wraps one attempt at one message. `next` decodes it, runs the enhancers and the handler, and builds the `@Publish`
   * result or the reply; it rejects if any of that fails. A throw fails the attempt. Returning without calling `next`,
   * or after catching its error, acks the message.
   */
  consume?(delivery: Delivery, next: () => Promise<void>): Promise<void>;
  /** Sees each message that the app publishes, in the caller's async context. It is synchronous. A throw refuses the publish. */
  publish?(message: OutgoingMessage): void;
}

/** A middleware class, which Nest constructs, or an instance. */
export type MiddlewareOption = WarrenMiddleware | (new (...args: never[]) => WarrenMiddleware);

/** Whether a value has `consume` or `publish`, and each that it has is a function. */
export function isMiddleware(value: unknown): value is WarrenMiddleware {
  const { consume, publish } = (value ?? {}) as WarrenMiddleware;
  const methods = [consume, publish].filter((method) => method !== undefined);
  return methods.length > 0 && methods.every((method) => typeof method === 'function');
}
