import { Inject, Optional } from '@nestjs/common';
import type { Observable } from 'rxjs';
import { given } from '../../core/util/rules.js';
import { toPromise } from '../../core/util/async.js';
import { ConfigError } from '../../core/errors.js';
import type { PublishOptions } from '../../core/message/publish-options.js';
import type { ResultRoute } from '../../features/results/result-publisher.js';
import { type Contract, type Exchange, isKind, type Queue } from '../../core/topology/values.js';
import type { Delivery } from '../../core/message/delivery.js';
import type { Table } from '../../core/transport/wire.js';
import { isConsumersCall, unmarked } from '../consumers-call.js';
import { decorateOnce, describeMember, type PublishMetadata, standIn } from '../metadata.js';
import type { Registry } from '../registry.js';
import { REGISTRY, REGISTRY_PROPERTY } from '../tokens.js';

/** The options of `@Publish`. */
export interface PublishResultOptions<Result = unknown> extends Omit<
  PublishOptions,
  'messageId' | 'signal' | 'headers' | 'transaction'
> {
  /** The headers, or a function of each result that gives them. Only a handler that its consumer calls has a `delivery`. */
  readonly headers?: Table | ((result: Result, delivery: Delivery) => Table);
  /** The method returns an array, and each element is a message. */
  readonly each?: boolean;
  /** The named connection to publish on. Default: that of the method's `@Consumer`, else `'default'`. */
  readonly connection?: string;
}

/** A decorator that compiles only on a method that returns `Result` or nothing: directly, in a promise or in an Observable. */
export type ResultDecorator<Result> = <
  Method extends (...args: never[]) => Result | void | PromiseLike<Result | void> | Observable<Result | void>,
>(
  target: object,
  key: string | symbol,
  descriptor: TypedPropertyDescriptor<Method>,
) => void;

/** Publishes each element of what the method returns, by a contract. */
export function Publish<Input>(
  contract: Contract<Input, unknown>,
  options: PublishResultOptions<Input> & { each: true },
): ResultDecorator<readonly Input[]>;
/** Publishes what the method returns, by a contract. */
export function Publish<Input>(
  contract: Contract<Input, unknown>,
  options?: PublishResultOptions<Input>,
): ResultDecorator<Input>;
/** Sends what the method returns straight to a queue. */
export function Publish<Result = unknown>(queue: Queue, options?: PublishResultOptions<Result>): MethodDecorator;
/**
 * Publishes what the method returns; `undefined` publishes nothing. Its caller gets the value after the broker's
 * confirm. Under `@Consumer`, the incoming message is acked only then, and a failed publish does not run the handler again.
 */
export function Publish<Result = unknown>(
  exchange: Exchange | string,
  routingKey: string | ((result: Result) => string),
  options?: PublishResultOptions<Result>,
): MethodDecorator;
export function Publish(
  destination: Contract | Queue | Exchange | string,
  second?: unknown,
  third?: PublishResultOptions,
): MethodDecorator {
  const toExchange =
    !isKind(destination, 'message') &&
    !isKind(destination, 'queue') &&
    (second !== undefined || isKind(destination, 'exchange'));
  const {
    each = false,
    connection,
    headers,
    ...options
  } = (toExchange ? third : (second as PublishResultOptions | undefined)) ?? {};
  const where = isKind(destination, 'message')
    ? { contract: destination }
    : toExchange
      ? { exchange: destination, routingKey: second }
      : { queue: destination };
  const metadata: PublishMetadata = {
    route: { target: where as ResultRoute['target'], each, headers, options: given(options) },
    connection,
  };

  return (target, key, descriptor: PropertyDescriptor) => {
    decorateOnce('Publish', metadata, target, key, descriptor);
    descriptor.value = publishing(descriptor.value as Method, metadata, describeMember(target, key));
    // Injected as a property, it also reaches the instances that request scope makes later.
    Inject(REGISTRY)(target, REGISTRY_PROPERTY);
    Optional()(target, REGISTRY_PROPERTY);
  };
}

type Method = (this: { [REGISTRY_PROPERTY]?: Registry }, ...args: unknown[]) => unknown;

function publishing(method: Method, metadata: PublishMetadata, name: string): Method {
  const publishForCaller = async (self: ThisParameterType<Method>, args: unknown[]): Promise<unknown> => {
    const registry = self?.[REGISTRY_PROPERTY];
    if (!registry) {
      throw new ConfigError(
        `${name} has @Publish, but its instance is not part of an app with WarrenModule. In a test, import WarrenModule.forRoot({ url: 'memory://' }).`,
      );
    }
    const { results } = registry.publisherFor(metadata, Object.getPrototypeOf(self));
    const result = await toPromise(await method.apply(self, args));
    await results.publish(metadata.route, result);
    return result;
  };

  const wrapper: Method = function (...args) {
    return isConsumersCall(metadata.route, args)
      ? unmarked(() => method.apply(this, args))
      : publishForCaller(this, args);
  };
  metadata.wrapper = wrapper;
  return standIn(wrapper, method);
}
