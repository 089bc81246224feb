import type { Settings } from '../options.js';
import type { WorkQueue } from '../topology/planner.js';

/** Whether `consume` takes in a queue, by its name in code or on the broker. In a pattern, `*` stands for any text. */
export function isSelected(consume: Settings['consume'], { name, declaration }: WorkQueue): boolean {
  // Nobody else can consume it.
  if (declaration.role === 'temporary') return true;
  if (typeof consume === 'boolean') return consume;
  const literal = (text: string): string => text.replace(/[^\w]/g, '\\$&');
  return [consume]
    .flat()
    .map((pattern) => new RegExp(`^${pattern.trim().split('*').map(literal).join('.*')}$`, 's'))
    .some((pattern) => pattern.test(name) || pattern.test(declaration.name));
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
