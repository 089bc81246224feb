import type { PublishOptions } from '../message/publish-options.js';
import type { Contract, Exchange, Queue } from '../topology/values.js';

/** One message and where it goes: to an exchange, to a queue, or by a contract. */
export type Publication = { readonly payload: unknown; readonly options?: PublishOptions } & (
  | { readonly exchange: Exchange | string; readonly routingKey: string }
  | { readonly queue: Queue | string }
  | { readonly contract: Contract }
);
