import { type Duration, LONGEST_DELAY, milliseconds } from './util/duration.js';
import { show } from './util/text.js';

/** The base of every error that Warren raises. `code` is stable; the message says what to do. */
export abstract class WarrenError extends Error {
  /** Identifies the kind of error across releases. */
  abstract readonly code: string;
}

/** Options or decorators are wrong. */
export class ConfigError extends WarrenError {
  override readonly name = 'ConfigError';
  readonly code = 'WARREN_CONFIG';
}

/** The broker could not be reached, or went away during a call that cannot be repeated safely. */
export class ConnectionError extends WarrenError {
  override readonly name = 'ConnectionError';
  readonly code = 'WARREN_CONNECTION';
}

/** The broker holds something other than what the app declares, lacks it, or refuses it. */
export class TopologyError extends WarrenError {
  override readonly name = 'TopologyError';
  readonly code = 'WARREN_TOPOLOGY';
}

/** No queue took the message, or its exchange does not exist. It was not stored. */
export class UnroutableError extends WarrenError {
  override readonly name = 'UnroutableError';
  readonly code = 'WARREN_UNROUTABLE';
}

/** Why a publish was refused. Only `nack` and `buffer-full` can pass with time. */
export type RefusalReason = 'nack' | 'too-large' | 'invalid' | 'forbidden' | 'buffer-full' | 'closed';

/** The message was not stored. After a `nack`, other queues that it was routed to may hold it. */
export class PublishRefusedError extends WarrenError {
  override readonly name = 'PublishRefusedError';
  readonly code = 'WARREN_PUBLISH_REFUSED';

  constructor(
    /** Why it was refused. */
    readonly reason: RefusalReason,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** No confirm came in time. The message may or may not be stored. */
export class PublishTimeoutError extends WarrenError {
  override readonly name = 'PublishTimeoutError';
  readonly code = 'WARREN_PUBLISH_TIMEOUT';
  /** The message's id, given or generated. Publish again with it, so that consumers can recognise a duplicate. */
  readonly messageId: string | undefined;

  constructor(message?: string, options?: ErrorOptions & { readonly messageId?: string }) {
    super(message, options);
    this.messageId = options?.messageId;
  }
}

/** `publishAll` stopped early. Of the first `taken` messages, those not in `failed` are stored; no later one was sent. */
export class PublishAllError extends WarrenError {
  override readonly name = 'PublishAllError';
  readonly code = 'WARREN_PUBLISH_ALL';

  constructor(
    message: string,
    /** How many messages were read from the source. */
    readonly taken: number,
    /** Each failure, by the message's position in the source. The first is also this error's `cause`. */
    readonly failed: readonly { readonly index: number; readonly error: unknown }[],
  ) {
    super(message, { cause: failed[0]?.error });
  }
}

/** No reply came in time. The request may or may not have been handled. */
export class RpcTimeoutError extends WarrenError {
  override readonly name = 'RpcTimeoutError';
  readonly code = 'WARREN_RPC_TIMEOUT';
}

/** The responder failed, or its reply cannot be read. */
export class RemoteError extends WarrenError {
  override readonly name = 'RemoteError';
  readonly code = 'WARREN_REMOTE';

  constructor(
    message: string,
    /** The responder's code: that of its `ReplyError`, `HTTP_<status>`, `INVALID_PAYLOAD` or `INTERNAL`. */
    readonly remoteCode: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** Throw it from a handler to dead-letter the message at once, without retries. */
export class PermanentError extends WarrenError {
  override readonly name: string = 'PermanentError';
  readonly code: string = 'WARREN_PERMANENT';
}

/** A payload cannot be decoded, or fails its schema. */
export class InvalidPayloadError extends PermanentError {
  override readonly name = 'InvalidPayloadError';
  override readonly code = 'WARREN_INVALID_PAYLOAD';
}

/**
 * Throw it from a handler to have the message come back after `delay`, as after an HTTP 429. That does not use up an
 * attempt, up to 100 times for one message.
 */
export class RetryAfterError extends WarrenError {
  override readonly name: string = 'RetryAfterError';
  readonly code: string = 'WARREN_RETRY_AFTER';
  /** Milliseconds until the next attempt. */
  readonly delay: number;

  /** `delay` is a duration of up to 30 days, or the time at which the message is to come back. */
  constructor(delay: Duration | Date, message?: string, options?: ErrorOptions) {
    const ms = typeof delay === 'object' && delay ? Math.max(+delay - Date.now(), 0) : milliseconds(delay);
    if (!(ms <= LONGEST_DELAY)) {
      throw new ConfigError(
        `RetryAfterError needs a Date, milliseconds or a string such as '30s', up to 30d, but got ${show(delay)}.`,
      );
    }
    super(message ?? 'The handler asked for a later attempt.', options);
    this.delay = Math.max(ms, 1);
  }
}

/** Throw it from a `@Reply` handler to answer with this message and code. */
export class ReplyError extends WarrenError {
  override readonly name: string = 'ReplyError';

  constructor(
    message: string,
    /** Reaches the caller as `RemoteError.remoteCode`. */
    readonly code: string = 'REPLY_ERROR',
  ) {
    super(message);
  }
}

// A process can load both the ESM and the CommonJS build, so these are recognised by mark and not by `instanceof`.
const PERMANENT = Symbol.for('nestjs-warren:permanent');
const REPLY = Symbol.for('nestjs-warren:reply');
const RETRY_AFTER = Symbol.for('nestjs-warren:retry-after');
Object.defineProperty(RetryAfterError.prototype, RETRY_AFTER, { value: true });
Object.defineProperty(PermanentError.prototype, PERMANENT, { value: true });
Object.defineProperty(ReplyError.prototype, REPLY, { value: true });

/** Whether trying again cannot help. */
export function isPermanent(error: unknown): boolean {
  return typeof error === 'object' && error !== null && PERMANENT in error;
}

/** Makes an error permanent while keeping its class, which exception filters select by. */
export function markPermanent(error: object): void {
  Reflect.defineProperty(error, PERMANENT, { value: true });
}

/** Whether the error names the time of the next attempt. */
export function isRetryAfter(error: unknown): error is RetryAfterError {
  return typeof error === 'object' && error !== null && RETRY_AFTER in error;
}

/** Whether the error is meant for the caller of an RPC. */
export function isReplyError(error: unknown): error is ReplyError {
  return typeof error === 'object' && error !== null && REPLY in error;
}
