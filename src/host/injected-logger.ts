import { ConsoleLogger, type DynamicModule, Logger, type LoggerService, Module, type Type } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { ConfigError } from '../core/errors.js';
import { findProvider, type InstanceWrapper, isScoped, resolveProvider, setHookOrder } from '../nest/internals.js';
import type { WorkerOptions } from './options.js';

@Module({})
class WarrenLoggerModule {}

/** Whether the `logger` option names a class that the app provides, and is not a logger itself. */
export function isLoggerClass(logger: WorkerOptions['logger']): logger is Type<LoggerService> {
  return typeof logger === 'function' && !('log' in logger);
}

/**
 * Makes a logger that the app provides the logger of the process, before Warren connects. The host buffers its lines
 * until then, and this module writes them out as soon as it is known which logger gets them.
 */
export function loggerModule(option: WorkerOptions['logger']): DynamicModule {
  const useFactory = (modules: ModulesContainer): object => {
    setHookOrder(modules, WarrenLoggerModule, 'first-in-last-out');
    const provider = findLogger(modules, option);
    if (!provider) Logger.flush();
    return { onModuleInit: () => provider && adopt(provider, option !== undefined) };
  };
  return { module: WarrenLoggerModule, providers: [{ provide: 'logger', useFactory, inject: [ModulesContainer] }] };
}

function findLogger(modules: ModulesContainer, option: WorkerOptions['logger']): InstanceWrapper | undefined {
  if (option === undefined) return findProvider(modules, (token) => isUsualLogger(token));
  if (!isLoggerClass(option)) return undefined;
  const provider = findProvider(modules, (token) => token === option);
  if (provider) return provider;
  throw new ConfigError(
    `The logger ${option.name} is not a provider of the app. Import the module that provides it, or pass an instance.`,
  );
}

/** A class named `Logger`, as that of nestjs-pino is, or a subclass of `ConsoleLogger`. */
function isUsualLogger(token: unknown): boolean {
  if (typeof token !== 'function' || token === Logger) return false;
  return (
    token.prototype instanceof ConsoleLogger || (token.name === 'Logger' && typeof token.prototype?.log === 'function')
  );
}

async function adopt(provider: InstanceWrapper, isNamed: boolean): Promise<void> {
  const logger = isScoped(provider)
    ? await resolveProvider<LoggerService>(provider)
    : (provider.instance as LoggerService);
  // A logger that writes through Nest's `Logger` would call itself for ever.
  const delegates = logger instanceof Logger || Object.values(logger).some((value) => value instanceof Logger);
  if (delegates && isNamed)
    throw new ConfigError(
      `The logger ${logger.constructor.name} writes to Nest's Logger. Extend ConsoleLogger instead.`,
    );
  if (!delegates) Logger.overrideLogger(logger);
  Logger.flush();
}
