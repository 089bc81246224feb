import { ConnectionError, PublishTimeoutError, RemoteError, RpcTimeoutError, UnroutableError } from '../errors.js';
import { ignore } from '../util/async.js';
import { isNack } from './failures.js';

/** These arise in a socket's or a timer's callback, whose stack says nothing of the call that failed. */
const LATE = [UnroutableError, PublishTimeoutError, RpcTimeoutError, RemoteError, ConnectionError];

/**
 * Rejects with `error`. Resolve a caller's promise with this, and a late error's stack names the functions that await
 * that promise. Recording a stack at each call would slow those that succeed.
 */
export async function rejectForCaller(error: unknown): Promise<never> {
  // By now the caller's promise follows this one.
  await Promise.resolve().then(ignore);
  if (isNack(error) || LATE.some((type) => error instanceof type)) Error.captureStackTrace(error as Error);
  throw error;
}
