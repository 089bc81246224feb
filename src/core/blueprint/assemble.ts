import type { Handler, Invoke, Reader } from '../consuming/handler.js';
import { amqpReader, completeReader } from '../consuming/reader.js';
import type { Services } from '../context.js';
import { ConfigError } from '../errors.js';
import type { Decoding } from '../message/decode.js';
import type { ResultPublisher } from '../publishing/result-publisher.js';
import { retryPolicy } from '../retry/policy.js';
import { nestReader, nestReplies, patternKey } from '../rpc/nest-protocol.js';
import { type Disclose, plainReplies, Responder } from '../rpc/responder.js';
import type { TopologyPlan } from '../topology/planner.js';
import { Routes } from '../topology/routes.js';
import { milliseconds } from '../util/duration.js';
import type { HandlerBlueprint, QueueBlueprint } from './blueprint.js';
import type { HandlerDefinition } from './definitions.js';

/** A handler definition that can be called. */
export interface CallableDefinition extends HandlerDefinition {
  readonly invoke: Invoke;
  /** Publishes for its `@Publish`, which may name another connection. */
  readonly results?: ResultPublisher;
}

/** What handlers are wired to. */
interface Wiring {
  readonly services: Services;
  readonly disclose: Disclose;
}

/** A schema needs the payload even if the handler does not, and may turn any JSON into the string that the handler takes. */
const FOR_SCHEMA: Record<string, Decoding> = { none: 'by-content-type', text: 'json-if-labelled' };

/** Builds the function that takes a queue's messages to their handlers. Throws a `ConfigError` if two handlers compete. */
export function assembleReader(
  { spec, handlers }: QueueBlueprint<CallableDefinition>,
  plan: TopologyPlan,
  wiring: Wiring,
): Reader {
  const { clock, settings } = wiring.services.context;
  const { inflated } = settings.limits;
  if (!spec.protocol) {
    const variants = handlers.flatMap((handler) => byContract(handler, assembleHandler(handler, wiring)));
    return completeReader(amqpReader(new Routes(spec.queue.name, variants, plan), inflated), spec, clock);
  }

  // The key `undefined` stands for a handler without @Pattern, which takes whatever no other does.
  const byPattern = new Map<string | undefined, Handler>();
  for (const blueprint of handlers) {
    const handler = assembleHandler(blueprint, wiring);
    const { patterns } = blueprint.definition;
    for (const key of new Set(patterns.length > 0 ? patterns.map(patternKey) : [undefined])) {
      const rival = byPattern.get(key);
      if (rival) {
        const what = key === undefined ? 'every pattern' : `the pattern ${key}`;
        throw new ConfigError(
          `${rival.name} and ${handler.name} both take ${what} on queue '${spec.queue.name}'. Give each a @Pattern of its own.`,
        );
      }
      byPattern.set(key, handler);
    }
  }
  return completeReader(nestReader(byPattern, inflated), spec, clock);
}

function assembleHandler(
  { definition, options }: HandlerBlueprint<CallableDefinition>,
  { services, disclose }: Wiring,
): Handler {
  const { name, invoke, publish, results, reply, declaredDecoding } = definition;
  const style = options.protocol ? nestReplies : reply && plainReplies(reply.format);
  const responder = style && new Responder(services, style, disclose);
  const needsPayload =
    options.schema ||
    definition.binds.some(({ contract }) => contract?.schema) ||
    (options.orderBy && declaredDecoding === 'none');

  let emit: Handler['emit'] = responder && ((result, job) => responder.reply(result, job));
  if (publish && results) {
    const replyWith = emit;
    emit = (result, job) => {
      const publishing = results.forDelivery(publish, result, job);
      return publishing && replyWith
        ? publishing.then(() => replyWith(result, job))
        : (publishing ?? replyWith?.(result, job));
    };
  }
  return {
    name,
    owner: definition,
    bindings: [],
    invoke,
    decoding: options.format ?? (needsPayload ? FOR_SCHEMA[declaredDecoding as string] : undefined) ?? declaredDecoding,
    schema: options.schema,
    retry: retryPolicy(options.retry),
    timeout: options.timeout === undefined ? undefined : milliseconds(options.timeout),
    manual: options.ack === 'manual',
    emit,
    answer: responder && ((error, job) => responder.replyWithFailure(error, job)),
  };
}

/** One variant of the handler for each `@Bind`, since each contract brings its own schema and format. */
function byContract({ definition, binds }: HandlerBlueprint, handler: Handler): Handler[] {
  if (binds.length === 0) return [handler];
  return binds.map(({ bindings, contract }) => ({
    ...handler,
    bindings,
    schema: contract?.schema ?? handler.schema,
    decoding: definition.options.format ?? contract?.options.format ?? handler.decoding,
  }));
}
