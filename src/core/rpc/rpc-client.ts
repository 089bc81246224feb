import type { Connector } from '../connection/connector.js';
import type { Prerequisite } from '../connection/topology-keeper.js';
import type { Context } from '../context.js';
import { RemoteError } from '../errors.js';
import { decode } from '../message/decode.js';
import { encode, NOTHING } from '../message/encode.js';
import { type Format, formatRule } from '../message/format.js';
import { Header } from '../message/headers.js';
import { rejectForCaller } from '../publishing/caller-stack.js';
import { checkCallOptions, compose } from '../publishing/compose.js';
import type { Destinations } from '../publishing/destinations.js';
import { failures } from '../publishing/failures.js';
import type { Exchange, Queue } from '../topology/values.js';
import { DIRECT_REPLY_TO, type Incoming, type Table } from '../transport/wire.js';
import { type Duration, milliseconds } from '../util/duration.js';
import { uniqueId } from '../util/id.js';
import { is, isRecord, type Rules } from '../util/rules.js';
import { messageOf } from '../util/text.js';
import { ReplyLine } from './reply-line.js';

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
  /** Stops the wait. */
  readonly signal?: AbortSignal;
}

const RULES: Rules<RequestOptions> = {
  timeout: is.duration,
  format: formatRule,
  headers: is.object,
  signal: is.signal,
};
const DEFAULT_TIMEOUT = 30_000;

/** Sends requests and awaits their replies. */
export class RpcClient {
  /** One for each exchange: a missing exchange closes its channel, and must not cost other requests their replies. */
  private readonly lines = new Map<string, ReplyLine>();
  private closed = false;

  /** @internal */
  constructor(
    private readonly context: Context,
    private readonly connector: Connector,
    private readonly destinations: Destinations,
  ) {}

  /**
   * Resolves with the reply. Rejects with a `RemoteError` if the responder failed, an `UnroutableError` if its queue
   * does not exist, an `RpcTimeoutError`, or a `ConnectionError` if the connection was lost after the request was sent.
   */
  request<Reply = unknown>(target: RequestTarget, payload?: unknown, options?: RequestOptions): Promise<Reply> {
    return new Promise((resolve) => {
      if (this.closed) throw failures.closed(false);
      if (options !== undefined) checkCallOptions(options, RULES);
      const { format, headers, signal } = options ?? {};
      signal?.throwIfAborted();
      const timeout = options?.timeout === undefined ? DEFAULT_TIMEOUT : milliseconds(options.timeout);
      const { exchange, routingKey, needs, expires } = this.resolve(target);

      const id = uniqueId();
      const encoded = payload === undefined ? NOTHING : encode(payload, requestFormat(payload, format));
      const properties = {
        headers,
        messageId: id,
        correlationId: id,
        replyTo: DIRECT_REPLY_TO,
        persistent: false,
        expiration: expires ? timeout : undefined,
      };
      const request = compose(exchange, routingKey, encoded, properties, this.context.settings.limits.body);
      (request.properties.headers ??= {})[Header.deadline] = this.context.clock.now() + timeout;

      const line = this.lineTo(exchange);
      const endTrace = this.context.tracer?.sending(request, 'request');
      const abort = signal && ((): void => line.end(id, undefined, signal.reason));
      signal?.addEventListener('abort', abort!);
      line.call(request, timeout, needs && { needs }, (reply, failure) => {
        signal?.removeEventListener('abort', abort!);
        try {
          if (!reply) throw failure;
          resolve(this.read(reply, format) as Reply);
          endTrace?.();
        } catch (error) {
          endTrace?.({ error });
          resolve(rejectForCaller(error));
        }
      });
    });
  }

  /** @internal Whether no request is open. */
  get idle(): boolean {
    return [...this.lines.values()].every(({ idle }) => idle);
  }

  /** @internal */
  async close(): Promise<void> {
    this.closed = true;
    await Promise.all([...this.lines.values()].map((line) => line.close()));
  }

  /**
   * The responder drops a request that is past its deadline header. AMQP's own expiry would move it to the dead-letter
   * queue, so that is set only for a shared queue, which has none of Warren's and may have a foreign responder.
   */
  private resolve(target: RequestTarget): {
    exchange: string;
    routingKey: string;
    needs?: Prerequisite;
    expires?: boolean;
  } {
    if (typeof target === 'object' && target !== null && 'exchange' in target) {
      const { name, needs } = this.destinations.exchange(target.exchange);
      return { exchange: name, routingKey: target.routingKey, needs };
    }
    const { name, needs } = this.destinations.queue(target);
    return { exchange: '', routingKey: name, needs, expires: this.destinations.isShared(target) };
  }

  private lineTo(exchange: string): ReplyLine {
    let line = this.lines.get(exchange);
    if (!line) this.lines.set(exchange, (line = new ReplyLine(this.context, this.connector)));
    return line;
  }

  private read({ body, properties }: Incoming, format: Format | undefined): unknown {
    const code = properties.headers?.[Header.error];
    if (code === undefined && body.length === 0 && !properties.contentType) return undefined;
    let value: unknown;
    try {
      value = decode(
        body,
        properties,
        code === undefined ? (format ?? 'by-content-type') : 'json',
        this.context.settings.limits.inflated,
      );
    } catch (cause) {
      if (code === undefined)
        throw new RemoteError(`The reply cannot be read. ${messageOf(cause)}`, 'INVALID_REPLY', { cause });
    }
    if (code === undefined) return value;
    const failure = isRecord(value) ? value : {};
    const text = (field: unknown, otherwise: string): string => (typeof field === 'string' ? field : otherwise);
    throw new RemoteError(
      text(failure['message'], 'The responder failed.'),
      text(failure['code'], text(code, 'INTERNAL')),
    );
  }
}

/** `'text'` and `'bytes'` may describe only the reply, so they leave a payload of another kind to its natural format. */
function requestFormat(payload: unknown, format: Format | undefined): Format | undefined {
  return format === 'bytes' || (format === 'text' && typeof payload === 'object') ? undefined : format;
}
