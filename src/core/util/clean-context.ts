import { AsyncResource } from 'node:async_hooks';

/** Made as the module loads, so it holds no value of any `AsyncLocalStorage`. No user code ever runs in it. */
const root = new AsyncResource('WarrenRoot');

const newScope = (): AsyncResource => new AsyncResource('WarrenDelivery');

/** Calls `work` in an async context of its own, which inherits nothing from the caller and leaks nothing back. */
export function inCleanContext<A, R>(work: (argument: A) => R, argument: A): R {
  return root.runInAsyncScope(newScope).runInAsyncScope(work, undefined, argument);
}
