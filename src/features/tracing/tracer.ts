import type { Delivery } from '../../core/message/delivery.js';
import type { MessageKind } from '../../core/publisher/prepared-message.js';
import type { Outgoing } from '../../core/transport/wire.js';

/** Ends a traced piece of work; `failure` holds what went wrong, if anything did. */
export type EndTrace = (failure?: { error: unknown }) => void;

/** What a telemetry adapter implements. */
export interface Tracer {
  /**
   * A message is about to be sent; the tracer may add to `message.properties.headers`. It ends with the confirm, or
   * for a request with the reply.
   */
  sending(message: Outgoing, kind: MessageKind): EndTrace;
  /**
   * One delivery, or a batch, is about to be handled. The tracer calls `run` once and at once, inside its context, and
   * returns its result. `end` is called when the delivery is settled, or the call for a batch has returned.
   */
  handling<R>(deliveries: readonly Delivery[], run: (end: EndTrace) => R): R;
}
