import { describeChoices, findIdlePattern, isSelected } from '../config/selection.js';
import type { Consumer } from '../core/consumer/consumer.js';
import { ConfigError } from '../core/errors.js';

/** Leaves out the consumers, none yet started, whose work queue matches no pattern. Each pattern must match one. */
export function narrow(consumers: readonly Consumer[], patterns: readonly string[]): void {
  const queues = consumers.map(({ spec }) => spec.queue);
  const idle = findIdlePattern(patterns, queues);
  if (idle !== undefined) throw new ConfigError(`The pattern '${idle}' matches no queue. ${describeChoices(queues)}`);
  for (const consumer of consumers) consumer.enabled &&= isSelected(patterns, consumer.spec.queue);
}
