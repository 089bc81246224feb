import {
  Inject,
  Module,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
  type OnModuleInit,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { WarrenHealth } from '../runtime/health.js';
import { setHookOrder } from './internals.js';
import { Registry } from './registry.js';
import { REGISTRY } from './tokens.js';

/** Connects before any other module's hook, and closes after all of them, so providers can publish in any hook. */
@Module({
  providers: [
    { provide: REGISTRY, useClass: Registry },
    {
      provide: WarrenHealth,
      useFactory: (registry: Registry) => new WarrenHealth(() => registry.connections.values()),
      inject: [REGISTRY],
    },
  ],
  exports: [REGISTRY, WarrenHealth],
})
export class WarrenConnectionModule implements OnModuleInit, OnApplicationShutdown {
  constructor(
    @Inject(REGISTRY) private readonly registry: Registry,
    @Inject(ModulesContainer) modules: ModulesContainer,
  ) {
    setHookOrder(modules, WarrenConnectionModule, 'first-in-last-out');
  }

  async onModuleInit(): Promise<void> {
    await this.registry.configure();
    await this.registry.start('connect');
  }

  onApplicationShutdown(): Promise<void> {
    return this.registry.close();
  }
}

/** Consumes after every other module's hook, and drains before any of them, so handlers always find their providers ready. */
@Module({ imports: [WarrenConnectionModule] })
export class WarrenConsumingModule implements OnApplicationBootstrap, OnModuleDestroy {
  constructor(
    @Inject(REGISTRY) private readonly registry: Registry,
    @Inject(ModulesContainer) modules: ModulesContainer,
  ) {
    setHookOrder(modules, WarrenConsumingModule, 'last-in-first-out');
  }

  onApplicationBootstrap(): Promise<void> {
    return this.registry.start('consume');
  }

  onModuleDestroy(): Promise<void> {
    return this.registry.stop();
  }
}
