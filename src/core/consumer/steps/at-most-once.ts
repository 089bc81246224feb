import { DropMessage } from '../outcome.js';
import type { Step } from '../pipeline.js';

/** The step that drops a redelivered message, because its handler may have started before. */
export const atMostOnceStep: Step = (attempt, next) => {
  if (attempt.delivery.redelivered)
    throw new DropMessage("It was delivered before, and ack: 'none' handles a message at most once.");
  return next(attempt);
};
