// Strings, so that tools built as ESM find the providers of an app built as CommonJS.

/** The `Registry` of all connections. */
export const REGISTRY = 'nestjs-warren:registry';

/** The property through which a method with `@Publish` finds its connection. */
export const REGISTRY_PROPERTY = Symbol.for('nestjs-warren:registry');

/** One module's options, inside that module. */
export const OPTIONS = 'nestjs-warren:options';

/** An optional global provider of `HostOverrides`. */
export const HOST_OVERRIDES = 'nestjs-warren:host-overrides';

/** The token of one connection's own instance of a service. */
export function serviceToken(service: { readonly name: string }, connection: string): string {
  return `nestjs-warren:${service.name}:${connection}`;
}
