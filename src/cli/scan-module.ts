// Nest's preview mode instantiates nothing, and a real start instantiates everything. Reading `forRootAsync` options
// needs something in between, so this file drives Nest's scanner and injector itself, as @nestjs/testing does.
import type { DynamicModule, Type } from '@nestjs/common';
import { ApplicationConfig, MetadataScanner, NestContainer } from '@nestjs/core';
import { Injector } from '@nestjs/core/injector/injector.js';
import { NoopGraphInspector } from '@nestjs/core/inspector/noop-graph-inspector.js';
import { DependenciesScanner } from '@nestjs/core/scanner.js';
import type { WarrenOptions } from '../config/options.js';
import { type Component, listComponents } from '../nest/internals.js';
import { OPTIONS, serviceToken } from '../nest/tokens.js';

/** An app's modules, with nothing instantiated. */
interface ScannedModule {
  readonly components: readonly Component[];
  /** For each connection's name, a function that instantiates its options, and only the providers that they need. */
  readonly connections: ReadonlyMap<string, () => Promise<WarrenOptions>>;
}

const CONNECTION_TOKEN = serviceToken({ name: 'Warren' }, '');

/** Walks an app's modules. It runs no constructor, factory or lifecycle hook. */
export async function scanModule(root: Type | DynamicModule): Promise<ScannedModule> {
  const config = new ApplicationConfig();
  const container = new NestContainer(config);
  await new DependenciesScanner(container, new MetadataScanner(), NoopGraphInspector, config).scan(root as Type);

  const modules = container.getModules();
  const components = listComponents(modules);
  const injector = new Injector();
  const connections = new Map<string, () => Promise<WarrenOptions>>();
  for (const module of modules.values()) {
    for (const [token, wrapper] of module.providers) {
      injector.loadPrototype(wrapper, module.providers);
      // What a factory makes is unknown until it runs. A class as its token is the best evidence there is.
      if (wrapper.isFactory && !wrapper.isAlias && typeof token === 'function') {
        const known = components.some(({ type }) => type === token || type.prototype instanceof token);
        if (!known && token.prototype) components.push({ type: token as Type, module, wrapper });
      }
      if (typeof token !== 'string' || !token.startsWith(CONNECTION_TOKEN)) continue;
      const options = module.getProviderByKey<WarrenOptions>(OPTIONS);
      connections.set(token.slice(CONNECTION_TOKEN.length), async () => {
        await injector.loadProvider(options, module);
        return options.instance;
      });
    }
  }
  return { components, connections };
}
