import type { AppSettings } from './options.js';
import type { WorkQueue } from '../core/topology/planner.js';
import { ON_DEAD_LETTER_SUFFIX } from '../features/dead-letters/on-dead-letter.js';

/** Whether `consume` takes in a queue, by its name in code or on the broker. In a pattern, `*` stands for any text. */
export function isSelected(consume: AppSettings['consume'], { name, declaration }: WorkQueue): boolean {
  // Nobody else can consume it.
  if (declaration.role === 'temporary') return true;
  if (typeof consume === 'boolean') return consume;
  const literal = (text: string): string => text.replace(/[^\w]/g, '\\$&');
  // The queue of an `@OnDeadLetter` method goes with its work queue.
  const names = [name, declaration.name].flatMap((one) =>
    one.endsWith(ON_DEAD_LETTER_SUFFIX) ? [one, one.slice(0, -ON_DEAD_LETTER_SUFFIX.length)] : one,
  );
  return [consume]
    .flat()
    .map((pattern) => new RegExp(`^${pattern.trim().split('*').map(literal).join('.*')}$`, 's'))
    .some((pattern) => names.some((one) => pattern.test(one)));
}

/** The first pattern that matches none of the work queues. It is probably misspelt. */
export function findIdlePattern(patterns: readonly string[], queues: readonly WorkQueue[]): string | undefined {
  return patterns.find((pattern) => !queues.some((queue) => isWorkQueue(queue) && isSelected(pattern, queue)));
}

/** A sentence that lists what there is to choose from. */
export function describeChoices(queues: readonly WorkQueue[]): string {
  const names = queues.filter(isWorkQueue).map(({ name }) => `'${name}'`);
  return `Consumed queues: ${names.join(', ') || 'none'}.`;
}

function isWorkQueue({ declaration }: WorkQueue): boolean {
  return declaration.role === 'work';
}
