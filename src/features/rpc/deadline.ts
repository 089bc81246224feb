import { DropMessage } from '../../core/consumer/outcome.js';
import type { Step } from '../../core/consumer/pipeline.js';
import { Header } from '../../core/message/headers.js';
import type { Clock } from '../../core/util/clock.js';

/** The consume step that drops a request whose caller has stopped waiting. */
export function deadlineStep(clock: Clock): Step {
  return (attempt, next) => {
    const { replyTo, headers } = attempt.delivery.properties;
    const deadline = replyTo === undefined ? undefined : headers?.[Header.deadline];
    const late = typeof deadline === 'number' ? clock.now() - deadline : 0;
    if (late <= 0) return next(attempt);
    throw new DropMessage(
      `Its caller stopped waiting ${late} ms ago. If it did not, the clocks of the two hosts disagree.`,
    );
  };
}
