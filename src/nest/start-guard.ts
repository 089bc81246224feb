import type { DynamicModule, Type } from '@nestjs/common';

/** Where the command line puts its `HoldStart`. It is global, because a bundle has its own copies of Nest and Warren. */
export const START_GUARD = Symbol.for('nestjs-warren:start-guard');

/** Takes the root module of an app that the command line only wants to read. It never resolves. */
export type HoldStart = (root: Type | DynamicModule) => Promise<never>;

/** Set while the command line is loading the file that this code runs for. */
export function startGuard(): HoldStart | undefined {
  return Reflect.get(globalThis, START_GUARD) as HoldStart | undefined;
}
