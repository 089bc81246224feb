import { AsyncResource } from 'node:async_hooks';
import type { Attempt, Produced } from '../../core/consumer/attempt.js';
import type { Step } from '../../core/consumer/pipeline.js';
import type { FieldsOf } from '../../core/consumer/reporter.js';
import { InvalidPayloadError, isReplyError, isRetryAfter, ReplyError } from '../../core/errors.js';
import type { Log } from '../../core/log.js';
import type { Encoded } from '../../core/message/encode.js';
import { compose } from '../../core/publisher/compose.js';
import type { PreparedMessage, Route } from '../../core/publisher/prepared-message.js';
import type { PublishPipeline } from '../../core/publisher/publish-pipeline.js';
import type { Sink } from '../../core/publisher/sink/sink.js';
import { DIRECT_REPLY_TO, type Outgoing } from '../../core/transport/wire.js';
import { andThen } from '../../core/util/async.js';
import { describeError, redact } from '../../core/util/text.js';
import type { Disclose, PublicFailure, ReplyStyle } from './reply-style.js';

/** What answering requests takes. */
export interface ResponderServices {
  readonly log: Log;
  readonly logFields: FieldsOf;
  readonly pipeline: PublishPipeline;
  /** Takes the replies to a queue or an exchange. */
  readonly sink: Sink;
  /** Takes the replies that go straight to their caller's channel, which no queue stores. */
  readonly directSink: Sink;
  readonly disclose: Disclose;
}

/** Not mandatory, because before RabbitMQ 4.2 a direct reply is returned even when it was delivered. */
const REPLY_OPTIONS = { mandatory: false, persistent: false, messageId: '' } as const;

/** Builds the replies of one handler. A message without `replyTo` is not a request, and gets none. */
export class Responder {
  private readonly scopes = new WeakMap<Attempt, AsyncResource>();

  constructor(
    private readonly services: ResponderServices,
    private readonly style: ReplyStyle,
  ) {}

  /** The step that records the handler's async context. The reply to a failure is built after the pipeline, but in that context. */
  readonly recordContext: Step = (attempt, next) => {
    if (isRequest(attempt)) this.scopes.set(attempt, new AsyncResource('WarrenReply'));
    return next(attempt);
  };

  /** The step that fails a request which middleware has left without a reply, so that its caller need not wait. */
  readonly requireReply: Step = (attempt, next) =>
    andThen(next(attempt), (produced) => {
      if (!isRequest(attempt) || attempt.hasFailed || produced.at(-1)?.kind === 'reply') return produced;
      throw new ReplyError("The responder's middleware did not let the request through.", 'NOT_HANDLED');
    });

  /** Adds the reply to what the attempt has produced. A result that cannot be sent is answered as a failure. */
  addReply(produced: Produced, result: unknown, attempt: Attempt): Produced {
    if (!isRequest(attempt)) return produced;
    try {
      return [...produced, this.build(attempt, this.style.success(result), result)];
    } catch (error) {
      return [...produced, this.failureReply(error, attempt)!];
    }
  }

  /** Answers a duplicate of a request with the reply that the first copy got. */
  repeatReply(attempt: Attempt, first: Pick<Outgoing, 'body' | 'properties'> | undefined): Produced {
    if (!first) throw new ReplyError('The message was handled before, when it asked for no reply.', 'ALREADY_HANDLED');
    const encoded = { body: first.body, contentType: first.properties.contentType! };
    const options = { ...REPLY_OPTIONS, headers: first.properties.headers };
    return [asReply(compose(this.routeOf(attempt), encoded, options, Infinity), attempt)];
  }

  /** Never throws. */
  failureReply(error: unknown, attempt: Attempt): PreparedMessage | undefined {
    if (!isRequest(attempt)) return undefined;
    const build = (): PreparedMessage => {
      const { code, message } = this.publicFailure(error) ?? this.internalFailure(error, attempt);
      const failure = { code, message: redact(message) };
      const { encoded, headers } = this.style.failure(failure, error);
      const reply = this.buildInAnyCase(attempt, encoded, failure);
      if (headers) reply.properties.headers = { ...reply.properties.headers, ...headers };
      return reply;
    };
    return this.scopes.get(attempt)?.runInAsyncScope(build) ?? build();
  }

  private publicFailure(error: unknown): PublicFailure | undefined {
    if (isReplyError(error)) return { code: String(error.code), message: error.message };
    if (isRetryAfter(error)) return { code: 'RETRY_AFTER', message: `Try again in ${error.delay} ms.` };
    if (error instanceof InvalidPayloadError) return { code: 'INVALID_PAYLOAD', message: error.message };
    return this.services.disclose(error);
  }

  /** An error that is not meant for the caller may hold secrets, so it is logged here and answered in general terms. */
  private internalFailure(error: unknown, { handler, delivery }: Attempt): PublicFailure {
    const { log, logFields } = this.services;
    const name = handler.name ?? `the consumer of '${delivery.queue}'`;
    const { message, stack } = describeError(error);
    log.error(`requests that ${name} failed`, `${name} failed a request: ${message}`, {
      stack,
      fields: () => logFields(delivery),
    });
    return { code: 'INTERNAL', message: "Internal error. The responder's log has the cause." };
  }

  private build(attempt: Attempt, encoded: Encoded, payload: unknown): PreparedMessage {
    return asReply(this.services.pipeline.build(this.routeOf(attempt), encoded, REPLY_OPTIONS, payload), attempt);
  }

  /** The caller must hear of a failure even if a step of the publish pipeline refuses the reply. */
  private buildInAnyCase(attempt: Attempt, encoded: Encoded, payload: unknown): PreparedMessage {
    try {
      return this.build(attempt, encoded, payload);
    } catch {
      const route = this.routeOf(attempt);
      // An address that is not UTF-8 grows as text, and is refused when the reply is sent.
      const reply = compose({ ...route, routingKey: '' }, encoded, REPLY_OPTIONS, Infinity);
      return asReply(Object.assign(reply, { routingKey: route.routingKey }), attempt);
    }
  }

  private routeOf({ delivery }: Attempt): Route {
    const routingKey = delivery.properties.replyTo!;
    const { sink, directSink } = this.services;
    return {
      kind: 'reply',
      exchange: '',
      routingKey,
      sink: routingKey.startsWith(DIRECT_REPLY_TO) ? directSink : sink,
    };
  }
}

function isRequest({ delivery }: Attempt): boolean {
  return Boolean(delivery.properties.replyTo);
}

/** The caller matches the reply by the request's own correlation id, which is sent back exactly as it arrived. */
function asReply(reply: PreparedMessage, { owner: { message: request } }: Attempt): PreparedMessage {
  const { contentType, headers } = reply.properties;
  reply.properties = { contentType, correlationId: request.properties.correlationId, headers };
  reply.original = request.properties;
  return reply;
}
