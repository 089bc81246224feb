import { type Format, formatRule } from '../../core/message/format.js';
import type { Exchange, Queue } from '../../core/topology/values.js';
import type { Table } from '../../core/transport/wire.js';
import type { Duration } from '../../core/util/duration.js';
import { is, type Rules } from '../../core/util/rules.js';

/** Where a request goes: straight to a queue, or through an exchange. */
export type RequestTarget = Queue | string | { readonly exchange: Exchange | string; readonly routingKey: string };

/** The options of one request. */
export interface RequestOptions {
  /** How long to wait for the reply. A request that has not started by then is not handled. Default `'30s'`. */
  readonly timeout?: Duration;
  /** How the request is encoded, where it fits the payload, and the reply decoded. By default its content type decides. */
  readonly format?: Format;
  /** Headers of the request. */
  readonly headers?: Table;
  /** Ties the request to the workflow that caused it. A Warren responder sees it as `delivery.correlationId`. */
  readonly correlationId?: string;
  /** Stops the wait. */
  readonly signal?: AbortSignal;
}

/** What each of the `RequestOptions` accepts. */
export const REQUEST_RULES: Rules<RequestOptions> = {
  timeout: is.duration,
  format: formatRule,
  headers: is.object,
  correlationId: is.shortString,
  signal: is.signal,
};
