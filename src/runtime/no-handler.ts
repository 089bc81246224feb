import type { Attempt } from '../core/consumer/attempt.js';
import { isPermanent, isReplyError, RetryAfterError } from '../core/errors.js';
import { messageOf } from '../core/util/text.js';

/**
 * No handler of this process takes a message. During a rolling deploy a newer process may, so the message waits without
 * using up an attempt: 5 times for 1 s, 15 times for 10 s and then for a minute, about 80 minutes in all.
 */
class NoHandlerError extends RetryAfterError {
  override readonly name = 'NoHandlerError';

  constructor(message: string, waitsSoFar: number) {
    super(waitsSoFar < 5 ? '1s' : waitsSoFar < 20 ? '10s' : '1m', message);
  }
}

/** Makes an attempt fail with the reason why no handler takes its message. A reason that waiting cannot cure stays as it is. */
export function failWithoutHandler(attempt: Attempt, findReason: () => unknown): void {
  attempt.decoded = () => {
    try {
      return findReason();
    } catch (reason) {
      if (isPermanent(reason) || isReplyError(reason)) throw reason;
      throw new NoHandlerError(messageOf(reason), attempt.history.deferrals);
    }
  };
}
