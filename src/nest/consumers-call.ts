// A consumer publishes its handler's result itself, after the interceptors. So the function that @Publish puts in the
// method's place must tell that call from any other, or the result would go out twice.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { HandlerDefinition } from '../config/definitions.js';
import { type Attempt, attemptOf } from '../core/consumer/attempt.js';
import type { ResultRoute } from '../features/results/result-publisher.js';

const marks = new AsyncLocalStorage<Attempt | undefined>();

/** Whether the consumer of `route` makes this call. It passes its delivery last, and marks a call that could lose that. */
export function isConsumersCall(route: ResultRoute, args: readonly unknown[]): boolean {
  const isOwn = (attempt: Attempt | undefined): boolean =>
    attempt?.running === true && (attempt.handler.definition as Partial<HandlerDefinition>).publish === route;
  return isOwn(attemptOf(args.at(-1))) || isOwn(marks.getStore());
}

/**
 * For a call that reaches `@Publish` through an override or another decorator, which may wait and pass other
 * arguments. Tracking async context slows every promise on Node 20, so no other call is marked.
 */
export function marked<T>(delivery: unknown, call: () => T): T {
  return marks.run(attemptOf(delivery), call);
}

/** For the method's own body: whatever that calls, itself included, is an ordinary call. */
export function unmarked<T>(call: () => T): T {
  return marks.getStore() ? marks.run(undefined, call) : call();
}
