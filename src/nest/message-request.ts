import type { Delivery } from '../core/message/delivery.js';
import type { Table } from '../core/transport/wire.js';

/** What `@Inject(REQUEST)` gives a request-scoped provider while a message is handled. */
export interface MessageRequest {
  /** The decoded payload, before any pipe; for a batch, the list. */
  readonly payload: unknown;
  /** The delivery; for a batch, the list. */
  readonly delivery: Delivery | readonly Delivery[];
  /** The publisher's headers, where code written for HTTP looks for them. Empty for a batch. */
  readonly headers: Table;
}
