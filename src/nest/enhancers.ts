// Relies on Nest beyond its documented interface, as internals.ts does.
import { type ArgumentMetadata, type ArgumentsHost, type Type, ValidationPipe } from '@nestjs/common';
import { type ApplicationConfig, type ContextId, ExternalContextCreator } from '@nestjs/core';
import { toPromise } from '../core/util/async.js';
import {
  type Component,
  decoratedParameters,
  type Elements,
  type InstanceWrapper,
  type Parameter,
} from './internals.js';

type Method = (...args: unknown[]) => unknown;

const ALL_PARAMETERS = 'nestjs-warren:parameters';
const ENHANCERS = ['__guards__', '__interceptors__', '__pipes__', '__exceptionFilters__'];
const HTTP_MINDED = ['Guards', 'Interceptors', 'Filters'] as const;

/** How Nest's pipeline is adapted to messages. */
export interface PipelineHooks {
  /** The value of one of Warren's own parameters. */
  extract(kind: number, data: unknown, args: unknown[]): unknown;
  /** Whether a value is to be kept from the pipes. */
  isContext(value: unknown): boolean;
  /** A guard or a pipe threw. */
  rejected(error: unknown): void;
}

/** A handler behind its enhancers. */
export interface Pipeline {
  /** Guards, interceptors, pipes and the method. */
  call(payload: unknown, delivery: unknown): Promise<unknown>;
  /** Offers an error to the exception filters, without the default one, which would log it a second time. */
  filter(error: unknown, args: unknown[]): unknown;
}

interface CreatorInternals {
  container: { applicationConfig: ApplicationConfig };
  filtersContextCreator: {
    create(...args: unknown[]): { invokeCustomFilters(error: unknown, host: ArgumentsHost): unknown };
  };
  contextUtils: { getContextFactory(...args: unknown[]): (args: unknown[]) => ArgumentsHost };
  getParamValue(value: unknown, metadata: ArgumentMetadata, pipes: unknown): Promise<unknown>;
  createGuardsFn(...args: unknown[]): ((args: unknown[]) => Promise<void>) | null;
  transformToResult(result: unknown): Promise<unknown>;
  getHostModuleKey(): string;
  getContextModuleKey(): string;
}

/** Runs Nest's guards, interceptors, pipes and filters around handlers. */
export class Enhancers {
  private readonly config: ApplicationConfig;
  private readonly creator: ExternalContextCreator;
  private readonly internals: CreatorInternals;

  constructor(
    appCreator: ExternalContextCreator,
    private readonly withGlobals: boolean,
    private readonly hooks: PipelineHooks,
  ) {
    const { container } = appCreator as unknown as CreatorInternals;
    this.config = container.applicationConfig;
    const visible = Object.create(this.config) as Record<string, unknown>;
    if (!withGlobals)
      for (const kind of HTTP_MINDED) visible[`getGlobal${kind}`] = visible[`getGlobalRequest${kind}`] = () => [];
    this.creator = ExternalContextCreator.fromContainer(
      Object.create(container, { applicationConfig: { value: visible } }),
    );

    const internals = (this.internals = this.creator as unknown as CreatorInternals);
    const [pipe, guard] = [internals.getParamValue.bind(internals), internals.createGuardsFn.bind(internals)];
    const reject = (error: unknown): never => {
      hooks.rejected(error);
      throw error;
    };
    internals.getParamValue = (value, metadata, pipes) => {
      if (hooks.isContext(value)) return Promise.resolve(value);
      const metatype = metadata.data && (metadata.data as Partial<Elements>).each;
      if (!metatype) return pipe(value, metadata, pipes).catch(reject);
      const pipeOne = (element: unknown): Promise<unknown> =>
        pipe(element, { ...metadata, metatype, data: undefined }, pipes);
      return (Array.isArray(value) ? Promise.all(value.map(pipeOne)) : pipeOne(value)).catch(reject);
    };
    internals.createGuardsFn = (...args) => {
      const canActivate = guard(...args);
      return canActivate && ((callArgs) => canActivate(callArgs).catch(reject));
    };
    // Nest's own fails on an Observable that completes without a value.
    internals.transformToResult = toPromise;
  }

  /** The names of the global guards, interceptors and filters that do not run on messages. */
  leftOut(): string[] {
    if (this.withGlobals) return [];
    return HTTP_MINDED.flatMap((kind) => [
      ...this.config[`getGlobal${kind}`]().map(
        (enhancer: object) => (typeof enhancer === 'function' ? enhancer : enhancer.constructor).name,
      ),
      ...this.config[`getGlobalRequest${kind}`]().map(({ metatype, name }) => String(metatype?.name ?? name)),
    ]);
  }

  /** Whether any enhancer applies to the method. If none does, it can be called directly. */
  applyTo({ type }: Component, name: string): boolean {
    return boundTo(type, name).length > 0 || this.globalKinds.some((kind) => this.config[`getGlobal${kind}`]().length);
  }

  /** Whether a `ValidationPipe`, global or bound, sees the method's payload. */
  validate({ type }: Component, name: string): boolean {
    return [...this.config.getGlobalPipes(), ...boundTo(type, name)].some(
      (pipe) => pipe === ValidationPipe || pipe instanceof ValidationPipe,
    );
  }

  /** The names of the method's enhancer classes that Nest has not made, and would skip without a word. */
  missing({ type, module }: Component, name: string): string[] {
    const isMissing = (enhancer: unknown): enhancer is Type =>
      typeof enhancer === 'function' &&
      !module.injectables.has(enhancer) &&
      !['canActivate', 'intercept', 'transform', 'catch'].some((method) => method in enhancer);
    return boundTo(type, name)
      .filter(isMissing)
      .map((enhancer) => enhancer.name);
  }

  /** The enhancers that must be made for each message, whatever the scope of the component itself. */
  perMessage({ wrapper }: Component): InstanceWrapper[] {
    return [
      ...this.globalKinds.flatMap((kind) => this.config[`getGlobalRequest${kind}`]() as InstanceWrapper[]),
      ...(wrapper.getEnhancersMetadata() ?? []).filter(({ isTransient }) => isTransient),
    ];
  }

  /** Tells the pipeline of a method about all of its parameters, the undecorated ones too. */
  describe({ type }: Component, name: string, parameters: Record<string, Parameter>): void {
    Reflect.defineMetadata(ALL_PARAMETERS, parameters, type, name);
  }

  /** Builds the pipeline around `method`, which stands in for the instance's method `name`. */
  pipeline(
    { module, wrapper }: Component,
    instance: object,
    name: string,
    method: Method,
    contextId?: ContextId,
  ): Pipeline {
    const { creator, internals, hooks } = this;
    const inquirer = contextId && wrapper.id;
    const options = { guards: true, interceptors: true, filters: false };
    // Nest would search for the module, and skip the enhancers of a provider that it finds under another token.
    internals.getHostModuleKey = internals.getContextModuleKey = () => module.token;
    const call = creator.create(
      instance,
      method,
      name,
      ALL_PARAMETERS,
      { exchangeKeyForValue: hooks.extract },
      contextId,
      inquirer,
      options,
      'rabbitmq',
    );
    return {
      call,
      filter: (error, args) =>
        internals.filtersContextCreator
          .create(instance, method, module.token, contextId, inquirer)
          .invokeCustomFilters(error, internals.contextUtils.getContextFactory('rabbitmq', instance, method)(args)),
    };
  }

  private get globalKinds(): readonly ('Pipes' | (typeof HTTP_MINDED)[number])[] {
    return this.withGlobals ? ['Pipes', ...HTTP_MINDED] : ['Pipes'];
  }
}

/** The enhancers on a class, on its method and on that method's parameters. */
function boundTo(type: Type, name: string): unknown[] {
  const on = (target: object): unknown[] =>
    ENHANCERS.flatMap((key) => (Reflect.getMetadata(key, target) as unknown[] | undefined) ?? []);
  const ofParameters = Object.values(decoratedParameters(type, name)).flatMap(({ pipes }) => pipes ?? []);
  return [...on(type), ...on(type.prototype[name]), ...ofParameters];
}
