import { DropMessage } from '../../core/consumer/outcome.js';
import type { Step } from '../../core/consumer/pipeline.js';
import { Header } from '../../core/message/headers.js';
import { DIRECT_REPLY_TO } from '../../core/transport/wire.js';
import { andThen } from '../../core/util/async.js';
import type { Clock } from '../../core/util/clock.js';
import type { CallerClocks } from './caller-clocks.js';

/**
 * The consume step that drops a request whose caller has stopped waiting. A deadline is a time on the caller's clock,
 * so that clock decides about a request that looks expired. Without `callers`, all callers share this process's clock.
 */
export function deadlineStep(clock: Clock, callers: CallerClocks | undefined): Step {
  return (attempt, next) => {
    const { replyTo, headers } = attempt.delivery.properties;
    if (replyTo === undefined) return next(attempt);
    const deadline = headers?.[Header.deadline];
    if (typeof deadline !== 'number' || clock.now() <= deadline) return next(attempt);

    return andThen(replyTo.startsWith(DIRECT_REPLY_TO) ? callers?.timeAt(replyTo) : undefined, (time) => {
      if (time === 'gone') throw new DropMessage('Its caller has disconnected, and its deadline has passed.');
      const late = Math.ceil((time ?? clock.now()) - deadline);
      if (late <= 0) return next(attempt);
      const doubt = time === undefined && callers ? ' If it did not, the clocks of the two hosts disagree.' : '';
      throw new DropMessage(`Its caller stopped waiting ${late} ms ago.${doubt}`);
    });
  };
}
