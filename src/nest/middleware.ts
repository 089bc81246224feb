import type { Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { ConfigError } from '../core/errors.js';
import { messageOf } from '../core/util/text.js';
import {
  isMiddleware,
  type MiddlewareOption,
  type WarrenMiddleware,
} from '../features/middleware/warren-middleware.js';
import { construct, findProvider, isScoped } from './internals.js';

/**
 * The instances behind the `middleware` option. A class that the app provides is shared with it. Any other is constructed
 * with what the module that provides `ownToken`, or a module that imports that one, can inject.
 */
export async function resolveMiddleware(
  options: readonly MiddlewareOption[],
  modules: ModulesContainer,
  ownToken: string,
): Promise<WarrenMiddleware[]> {
  const instances: WarrenMiddleware[] = [];
  for (const option of options)
    instances.push(typeof option === 'function' ? await instantiate(option as Type, modules, ownToken) : option);
  return instances;
}

async function instantiate(type: Type, modules: ModulesContainer, ownToken: string): Promise<WarrenMiddleware> {
  const refuse = (problem: string, cause?: unknown): never => {
    throw new ConfigError(`WarrenModule: the middleware ${type.name || 'function'} ${problem}`, { cause });
  };
  if (!type.prototype) refuse('is not a class. Give a class, or an object with consume or publish.');
  const wrapper =
    findProvider(modules, (token) => token === type) ??
    (await construct(type, modules, ownToken).catch((cause: unknown) =>
      refuse(
        `cannot be constructed. List it in the providers of a module that has its dependencies. ${messageOf(cause)}`,
        cause,
      ),
    ));
  if (isScoped(wrapper)) {
    refuse(
      'is request-scoped or transient, or depends on a request-scoped provider, but one instance serves every message. Keep per-message state in nestjs-cls or an AsyncLocalStorage.',
    );
  }
  return isMiddleware(wrapper.instance)
    ? wrapper.instance
    : refuse('has neither a consume nor a publish method. Add one.');
}
