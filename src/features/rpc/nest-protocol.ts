// The wire format of @nestjs/microservices: a request is { pattern, data, id? }, and a reply is { response | err, isDisposed }.
import type { Handler, Router } from '../../core/consumer/attempt.js';
import { InvalidPayloadError, ReplyError } from '../../core/errors.js';
import { decode } from '../../core/message/decode.js';
import { encode, type Encoded } from '../../core/message/encode.js';
import type { Returned } from '../../core/transport/wire.js';
import { matchesTopic, topicWords } from '../../core/topology/matching.js';
import { isRecord, isShortString } from '../../core/util/rules.js';
import { clip } from '../../core/util/text.js';
import type { ReplyStyle } from './reply-style.js';

/** What `ClientProxy.send` and `emit` take as a pattern. */
export type MessagePattern = string | number | Readonly<Record<string, unknown>>;

/** One text for a pattern, whatever the order of its keys. */
export function patternKey(pattern: unknown): string {
  const sorted = (_: string, value: unknown): unknown =>
    isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  return typeof pattern === 'string' ? pattern : JSON.stringify(pattern, sorted);
}

/** Callers compare errors with these texts of Nest's own server, so they are part of the wire format. */
const NO_HANDLER = 'There is no matching message handler defined in the remote service.';
const INTERNAL = 'Internal server error';

const UNKNOWN_PATTERN = 'WARREN_UNKNOWN_PATTERN';

/** Decodes Nest's envelope, or throws why it is not one. */
export function readEnvelope(
  { body, properties }: Pick<Returned, 'body' | 'properties'>,
  inflatedLimit: number,
): { pattern: string; data: unknown } {
  const envelope = decode(body, properties, 'json', inflatedLimit);
  if (!isRecord(envelope) || envelope['pattern'] === undefined) {
    throw new InvalidPayloadError(
      "The body is not Nest's { pattern, data } envelope. Send it with ClientProxy, or use a queue without protocol: 'nest'.",
    );
  }
  return { pattern: patternKey(envelope['pattern']), data: envelope['data'] };
}

/**
 * Routes by Nest's envelope: `pattern` chooses the handler, and `data` is the payload. Any other message goes to
 * `fallback`, which must answer requests too, because `ClientProxy` has no timeout.
 */
export function nestRouter(
  handlers: ReadonlyMap<string | undefined, Handler>,
  fallback: Handler,
  inflatedLimit: number,
): Router {
  const find = patternFinder(handlers);
  return (attempt) => {
    try {
      const { pattern, data } = readEnvelope(attempt.delivery, inflatedLimit);
      const handler = find(pattern);
      if (!handler && attempt.delivery.properties.replyTo) throw new ReplyError(NO_HANDLER, UNKNOWN_PATTERN);
      if (!handler)
        throw new Error(
          `No handler takes the pattern ${clip(pattern, 200)}. Add a method with @Pattern for it, or set catchAll: true on one.`,
        );
      attempt.decoded = () => data;
      return handler;
    } catch (error) {
      attempt.decoded = () => {
        throw error;
      };
      return fallback;
    }
  };
}

/** An equal pattern wins, then the first with `*` or `#` that matches as a topic key, then the handler without one. */
function patternFinder(handlers: ReadonlyMap<string | undefined, Handler>): (pattern: string) => Handler | undefined {
  const wildcards = Array.from(handlers, ([key = '', handler]) => ({ words: topicWords(key), handler })).filter(
    ({ words }) => words.includes('*') || words.includes('#'),
  );
  const byWildcard = (pattern: string): Handler | undefined =>
    isShortString(pattern)
      ? wildcards.find(({ words }) => matchesTopic(words, topicWords(pattern)))?.handler
      : undefined;
  return (pattern) => handlers.get(pattern) ?? byWildcard(pattern) ?? handlers.get(undefined);
}

/** Replies as Nest's own server does. An `RpcException` reaches the caller as its `getError()`. */
export const nestReplies: ReplyStyle = {
  success: (response) => encode({ response, isDisposed: true }, 'json'),
  failure({ code, message }, error) {
    const reply = (err: unknown): { encoded: Encoded } => ({ encoded: encode({ err, isDisposed: true }, 'json') });
    if (code === UNKNOWN_PATTERN) return reply(message);
    if (code === 'INTERNAL') return reply({ status: 'error', message: INTERNAL });
    const own = (error as { getError?: () => unknown }).getError?.();
    try {
      return reply(typeof own === 'object' && own !== null ? own : { status: 'error', message });
    } catch {
      return reply({ status: 'error', message });
    }
  },
};
