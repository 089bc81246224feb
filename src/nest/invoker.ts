import { AsyncResource } from 'node:async_hooks';
import { given } from '../core/util/rules.js';
import { type Delivery, jobOf } from '../core/consuming/delivery.js';
import type { Invoke } from '../core/consuming/handler.js';
import { toPromise } from '../core/consuming/runner.js';
import type { Context } from '../core/context.js';
import { ConfigError } from '../core/errors.js';
import type { Table } from '../core/transport/wire.js';
import { isThenable } from '../core/util/async.js';
import { marked } from './consumers-call.js';
import type { DiscoveredHandler } from './discovery.js';
import type { Enhancers, Pipeline, PipelineHooks } from './enhancers.js';
import { markRefusal } from './errors.js';
import { decoratedParameters, openScope, ParameterKind, resolveInScope } from './internals.js';
import { decodeOrBytes } from './lenient-decode.js';
import { decorationsOf, standIn } from './metadata.js';
import { signatureOf } from './signature.js';

/** What `@Inject(REQUEST)` gives a request-scoped provider while a message is handled. */
export interface MessageRequest {
  /** The decoded payload, before any pipe; for a batch, the list. */
  readonly payload: unknown;
  /** The delivery; for a batch, the list. */
  readonly delivery: Delivery | readonly Delivery[];
  /** The publisher's headers, where code written for HTTP looks for them. Empty for a batch. */
  readonly headers: Table;
}

type Method = (...args: unknown[]) => unknown;
type Deliveries = Parameters<Invoke>[1];
type Methods = Record<string, Method>;

/** The execution context's arguments are `[payload, delivery]`. */
export const pipelineHooks: PipelineHooks = {
  extract(kind, data, [payload, delivery]) {
    if (kind === ParameterKind.payload)
      return typeof data === 'string' ? (payload as Record<string, unknown> | null)?.[data] : payload;
    if (kind !== ParameterKind.header) return delivery;
    const read = ({ headers }: Delivery): unknown =>
      Object.hasOwn(headers, data as string)
        ? headers[data as string]
        : Object.entries(headers).find(([name]) => name.toLowerCase() === (data as string).toLowerCase())?.[1];
    return Array.isArray(delivery) ? delivery.map(read) : read(delivery as Delivery);
  },
  isContext: (value) => jobOf(Array.isArray(value) ? value[0] : value) !== undefined,
  rejected: markRefusal,
};

/** Builds the call of one handler: direct if no enhancer applies, else through Nest's pipeline, per message if scoped. */
export function createInvoker(handler: DiscoveredHandler, enhancers: Enhancers, context: Context): Invoke {
  const { component, method: name } = handler;
  const { wrapper, type } = component;
  const { parameters, plain, payload: declared } = signatureOf(type, name);
  const perMessage = enhancers.perMessage(component);
  const scoped = !wrapper.isDependencyTreeStatic() || wrapper.isTransient || perMessage.length > 0;
  const instance = wrapper.instance as Methods;
  const call = callerOf(handler);
  const isBare = plain && perMessage.length === 0 && !enhancers.applyTo(component, name);
  if (isBare && !scoped) return (payload, delivery) => call(instance, [payload, delivery]);
  check(handler, enhancers, context);

  // An interceptor can give up on a call. One that has started keeps its slot, and one that has not never starts.
  const open = new WeakMap<object, PromiseLike<unknown>[]>();
  const tracked = standIn(
    function (this: Methods, ...args: unknown[]) {
      const calls = open.get(args.at(-1) as object);
      const result = calls && call(this, args);
      if (isThenable(result)) calls!.push(result);
      return result;
    },
    (type.prototype as Methods)[name]!,
  );
  const run = async (pipeline: Pipeline, payload: unknown, delivery: Deliveries): Promise<unknown> => {
    const calls: PromiseLike<unknown>[] = [];
    open.set(delivery, calls);
    try {
      return await pipeline.call(payload, delivery).finally(() => open.delete(delivery));
    } catch (error) {
      return await filter(pipeline, error, payload, delivery);
    } finally {
      if (calls.length > 0) await Promise.allSettled(calls);
    }
  };
  const runScoped = async (payload: unknown, delivery: Deliveries): Promise<unknown> => {
    const headers = Array.isArray(delivery) ? {} : (delivery as Delivery).headers;
    const contextId = openScope(component, { payload, delivery, headers } satisfies MessageRequest);
    const own = await resolveInScope(component, perMessage, contextId);
    if (isBare) return call(own as Methods, [payload, delivery]);
    return run(enhancers.pipeline(component, own, name, tracked, contextId), payload, delivery);
  };

  enhancers.describe(component, name, parameters);
  const invoke = scoped ? runScoped : run.bind(undefined, enhancers.pipeline(component, instance, name, tracked));
  const peek = (one: Delivery): unknown => decodeOrBytes(one, context.settings.limits.inflated);
  return (payload, delivery) => {
    // The method takes no payload, so none was decoded; its enhancers may still want it.
    if (declared === 'absent')
      payload = Array.isArray(delivery) ? delivery.map(peek) : (payload ?? peek(delivery as Delivery));
    // In a scope of its own, what a guard puts into an AsyncLocalStorage cannot reach the next message.
    return new AsyncResource('WarrenMessage').runInAsyncScope(invoke, undefined, payload, delivery);
  };
}

/** Calls go through the instance, which instrumentation may have replaced or patched. The delivery comes last. */
function callerOf({ component, method: name }: DiscoveredHandler): (instance: Methods, args: unknown[]) => unknown {
  const wrapper = decorationsOf(component.type.prototype, name)?.publish?.wrapper;
  return (instance, args) =>
    wrapper && instance[name] !== wrapper
      ? marked(args.at(-1), () => instance[name]!(...args))
      : instance[name]!(...args);
}

/** Nest passes over an enhancer that cannot do its work in silence. */
function check(handler: DiscoveredHandler, enhancers: Enhancers, { settings, log }: Context): void {
  const { name, component, method, options, binds } = handler;
  const [missing] = enhancers.missing(component, method);
  if (missing) {
    throw new ConfigError(
      `${name}: ${missing} would not run, because Nest makes enhancers only for classes that are listed as they are. List ${component.type.name} itself in providers, or pass an instance of ${missing}.`,
    );
  }
  const { batch, schema } = { ...settings.defaults, ...given(options) };
  const isChecked =
    schema ||
    binds.some(({ contract }) => contract?.schema) ||
    Object.values(decoratedParameters(component.type, method)).some(
      ({ data, pipes }) => typeof data === 'object' || pipes?.length,
    );
  if (batch && !isChecked && enhancers.validate(component, method)) {
    log.warn(
      `batches of ${name}`,
      `${name}: ValidationPipe cannot see the type of a list's elements, so it checks nothing here. Name it with @Payloads(YourDto).`,
    );
  }
}

/** A filter may settle the delivery or throw another error. Whatever it returns, the failure stands. */
async function filter(pipeline: Pipeline, error: unknown, payload: unknown, delivery: unknown): Promise<undefined> {
  const isSettled = (): boolean => [delivery].flat().every((one) => jobOf(one)!.verdict);
  const wasSettled = isSettled();
  await toPromise(await pipeline.filter(error, [payload, delivery]));
  if (!wasSettled && isSettled()) return undefined;
  throw error;
}
