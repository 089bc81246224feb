import { isPermanent } from '../errors.js';
import { type Duration, milliseconds } from '../util/duration.js';
import { is, type Rule } from '../util/rules.js';

/** One delay for each retry; `false` for none; or delays with a test of which errors are worth retrying. */
export type RetryOption =
  | false
  | readonly Duration[]
  | {
      /** One delay for each retry. Default `['1s', '10s', '1m']`. */
      readonly delays?: readonly Duration[];
      /** Return `false` to dead-letter at once. */
      when?(error: unknown): boolean;
    };

/** A checked `RetryOption`. */
export interface RetryPolicy {
  readonly delays: readonly number[];
  readonly when?: (error: unknown) => boolean;
}

const DEFAULT_DELAYS = ['1s', '10s', '1m'];

/** Accepts a `RetryOption`. */
export const retryRule: Rule = is.either(
  is.oneOf(false),
  is.listOf(is.duration),
  is.shape({ delays: { ...is.listOf(is.duration), expected: 'such a list' }, when: is.function }),
);

/** Fills in the default and turns durations into milliseconds. */
export function retryPolicy(option: RetryOption = DEFAULT_DELAYS): RetryPolicy {
  if (option === false) return { delays: [] };
  const { delays = DEFAULT_DELAYS, when } = 'length' in option ? { delays: option, when: undefined } : option;
  return { delays: delays.map(milliseconds), when };
}

/** Whether a later attempt could go better. A `when` that throws decides nothing, so the message keeps its retries. */
export function isRetryable(policy: RetryPolicy, error: unknown): boolean {
  if (isPermanent(error)) return false;
  try {
    return !policy.when || Boolean(policy.when(error));
  } catch {
    return true;
  }
}
