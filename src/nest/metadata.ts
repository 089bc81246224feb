import 'reflect-metadata';
import type { BindDefinition } from '../config/definitions.js';
import type { ConsumerOptions } from '../config/consumer-options.js';
import { ConfigError } from '../core/errors.js';
import type { Format } from '../core/message/format.js';
import type { ResultRoute } from '../features/results/result-publisher.js';
import type { MessagePattern } from '../features/rpc/nest-protocol.js';
import type { Queue, TemporaryQueue } from '../core/topology/values.js';

/** What `@Consumer` records. */
export interface ConsumerMetadata {
  readonly queue: Queue | TemporaryQueue | string;
  readonly options: ConsumerOptions;
}

/** What `@Publish` records. */
export interface PublishMetadata {
  readonly route: ResultRoute;
  readonly connection: string | undefined;
  /** The function that it put in the method's place. */
  wrapper?: unknown;
}

/** What Warren's decorators record about one method, or about a class. */
export interface Decorations {
  consumer?: ConsumerMetadata;
  /** Recorded by `@OnDeadLetter`, in the same form. */
  onDeadLetter?: ConsumerMetadata;
  publish?: PublishMetadata;
  reply?: { readonly format?: Format };
  readonly binds: BindDefinition[];
  readonly patterns: MessagePattern[];
}

// A string, so that the ESM and the CommonJS build read each other's metadata.
const KEY = 'nestjs-warren:decorations';

/**
 * The record to which a decorator adds. It is kept on the prototype and not on the method's function, so that other
 * decorators may replace that, in any order.
 */
export function decorate(
  decorator: string,
  target: object,
  key?: string | symbol,
  descriptor?: PropertyDescriptor,
): Decorations {
  const onClass = decorator === 'Consumer' && key === undefined && typeof target === 'function';
  if (
    !onClass &&
    (typeof target === 'function' || typeof key !== 'string' || typeof descriptor?.value !== 'function')
  ) {
    const place = decorator === 'Consumer' ? 'an instance method or a class' : 'an instance method';
    throw new ConfigError(
      `${describeMember(target, key)}: @${decorator} belongs on ${place} of a provider or controller. Move it there.`,
    );
  }
  let decorations = Reflect.getOwnMetadata(KEY, target, key!) as Decorations | undefined;
  if (!decorations) Reflect.defineMetadata(KEY, (decorations = { binds: [], patterns: [] }), target, key!);
  return decorations;
}

/** Records a decorator that may stand only once. */
export function decorateOnce<K extends 'consumer' | 'onDeadLetter' | 'publish' | 'reply'>(
  decorator: Capitalize<K>,
  value: Decorations[K],
  ...[target, key, descriptor]: [object, (string | symbol)?, PropertyDescriptor?]
): void {
  const decorations = decorate(decorator, target, key, descriptor);
  const field = (decorator[0]!.toLowerCase() + decorator.slice(1)) as K;
  if (decorations[field])
    throw new ConfigError(
      `${describeMember(target, key)}: @${decorator} may stand only once. Remove one, or use a second method.`,
    );
  decorations[field] = value;
}

/** The decorations of a method, or without `key` of a class. They are inherited unless a subclass has its own. */
export function decorationsOf(target: object, key?: string): Decorations | undefined {
  return Reflect.getMetadata(KEY, target, key!) as Decorations | undefined;
}

/** `Class.method`, or `Class`. */
export function describeMember(target: object, key?: string | symbol): string {
  const { name } = typeof target === 'function' ? target : target.constructor;
  return key === undefined ? name : `${name}.${String(key)}`;
}

/** Makes `wrapper` stand in for a method: Nest keeps guards, routes and the like on the function itself. */
export function standIn<T extends object>(wrapper: T, method: { name: string; length: number }): T {
  for (const key of Reflect.getOwnMetadataKeys(method))
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, method), wrapper);
  return Object.defineProperties(wrapper, { name: { value: method.name }, length: { value: method.length } });
}
