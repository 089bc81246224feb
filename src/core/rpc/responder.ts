import type { Job } from '../consuming/job.js';
import type { Services } from '../context.js';
import { InvalidPayloadError, isReplyError } from '../errors.js';
import { encode, type Encoded, NOTHING } from '../message/encode.js';
import type { Format } from '../message/format.js';
import { Header } from '../message/headers.js';
import { checkBodySize } from '../publishing/compose.js';
import { DIRECT_REPLY_TO, type Outgoing, type Table } from '../transport/wire.js';
import { clip, describeError, redact } from '../util/text.js';

/** A failure as its caller may see it. */
export interface PublicFailure {
  readonly code: string;
  readonly message: string;
}

/** Recognises the host framework's errors that are meant for the caller. */
export type Disclose = (error: unknown) => PublicFailure | undefined;

/** How results and failures look on the wire. */
export interface ReplyStyle {
  success(result: unknown): Encoded;
  failure(failure: PublicFailure, error: unknown): { encoded: Encoded; headers?: Table };
}

/** The result is the body, `undefined` an empty one; a failure is a header and `{ code, message }`. */
export function plainReplies(format: Format | undefined): ReplyStyle {
  return {
    success: (result) => (result === undefined ? NOTHING : encode(result, format)),
    failure: (failure) => ({ encoded: encode(failure, 'json'), headers: { [Header.error]: clip(failure.code, 255) } }),
  };
}

/** Answers requests. Each method returns nothing for a message that is not one, and else resolves on the confirm. */
export class Responder {
  constructor(
    private readonly services: Services,
    private readonly style: ReplyStyle,
    private readonly disclose: Disclose,
  ) {}

  reply(result: unknown, job: Job): Promise<void> | undefined {
    if (!job.message.properties.replyTo) return undefined;
    let encoded: Encoded;
    try {
      encoded = this.style.success(result);
      checkBodySize(encoded.body, this.services.context.settings.limits.body);
    } catch (error) {
      return this.replyWithFailure(error, job);
    }
    return this.send(job, encoded, undefined);
  }

  /** An error that is not meant for the caller may hold secrets, so it is logged here and answered in general terms. */
  replyWithFailure(error: unknown, job: Job): Promise<void> | undefined {
    if (!job.message.properties.replyTo) return undefined;
    let failure = this.publicFailure(error);
    if (!failure) {
      const { name } = job.handler!;
      const { message, stack } = describeError(error);
      this.services.context.log.error(`requests that ${name} failed`, `${name} failed a request: ${message}`, stack);
      failure = { code: 'INTERNAL', message: "Internal error. The responder's log has the cause." };
    }
    const { encoded, headers } = this.style.failure({ ...failure, message: redact(failure.message) }, error);
    return this.send(job, encoded, headers);
  }

  private publicFailure(error: unknown): PublicFailure | undefined {
    if (isReplyError(error)) return { code: String(error.code), message: error.message };
    if (error instanceof InvalidPayloadError) return { code: 'INVALID_PAYLOAD', message: error.message };
    return this.disclose(error);
  }

  /** Not mandatory: a caller that has gone is no failure, and before 4.2 a direct reply is returned even when delivered. */
  private send(
    { message: request, lease, subscription, key }: Job,
    { body, contentType }: Encoded,
    headers: Table | undefined,
  ): Promise<void> {
    const { context, directReplies } = this.services;
    const { replyTo, correlationId } = request.properties;
    const reply: Outgoing = {
      exchange: '',
      routingKey: replyTo!,
      mandatory: false,
      body,
      properties: { contentType, correlationId, headers },
      original: request.properties,
    };
    const end = context.tracer?.sending(reply, 'reply');
    const outbox = replyTo!.startsWith(DIRECT_REPLY_TO) ? directReplies : this.services.outbox;
    // Under `orderBy`, the key's next request waits until this one is settled.
    const sending = outbox.send(reply, { lease, urgent: key !== undefined || subscription.isHalfFull });
    if (end)
      sending.then(
        () => end(),
        (error: unknown) => end({ error }),
      );
    return sending;
  }
}
