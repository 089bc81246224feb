import { expect } from '@jest/globals';
import { type Queue, queue } from 'nestjs-warren';
import { brokerVersion } from '../support/broker-version.js';
import { brokerUrl, Child, pythonWithPika, unique, until } from '../support/index.js';

/** The ways in which Python declares a queue, and what a Warren app writes to share each. */
const QUEUE_KINDS = {
  'non-durable': { shared: true, type: 'classic', durable: false },
  'durable classic': { shared: true, type: 'classic' },
  quorum: { shared: true, type: 'quorum' },
} as const;

type QueueKind = keyof typeof QUEUE_KINDS;
const refusesNonDurable = (await brokerVersion()).atLeast(4, 3);
/** The kinds that the broker lets any client declare. */
export const queueKinds = (Object.keys(QUEUE_KINDS) as QueueKind[]).filter(
  (kind) => kind !== 'non-durable' || !refusesNonDurable,
);

export const ORDERS = ['the sender', 'the receiver'] as const;

/** A new queue that Python declares too. */
export function sharedQueue(kind: QueueKind): Queue {
  return queue(unique('shared'), QUEUE_KINDS[kind]);
}

/** Runs the two sides' steps with `first` first, and resolves to what the receiver's gives. */
export async function inOrder<T>(
  first: (typeof ORDERS)[number],
  steps: { sender(): Promise<unknown>; receiver(): Promise<T> },
): Promise<T> {
  if (first === 'the sender') await steps.sender();
  const receiver = await steps.receiver();
  if (first === 'the receiver') await steps.sender();
  return receiver;
}

/** Starts one of the programs in python/. */
export async function spawnPython(program: string, ...args: string[]): Promise<Child> {
  const env = { RABBITMQ_URL: brokerUrl(), PYTHONUTF8: '1', PYTHONDONTWRITEBYTECODE: '1' };
  return new Child(await pythonWithPika(), [`test/interop/python/${program}.py`, ...args], env);
}

/** Starts a program that consumes, and waits until it does. */
export async function startPython(program: string, ...args: string[]): Promise<Child> {
  const child = await spawnPython(program, ...args);
  await child.line(/^ready$/);
  return child;
}

/** Runs a program to its end. */
export async function runPython(program: string, ...args: string[]): Promise<void> {
  const child = await spawnPython(program, ...args);
  const { code } = await child.exit();
  expect({ code, output: child.output }).toEqual({ code: 0, output: '' });
}

/** Waits until a program has reported `count` messages, ends it, and resolves to all that it reported. */
export async function reportsOf(child: Child, count: number): Promise<unknown[]> {
  const reports = (): string[] => child.lines.filter((line) => line.startsWith('{'));
  await until(
    () => reports().length >= count,
    () => `${count} reports from Python, which printed:\n${child.output}`,
  );
  child.kill();
  await child.exit();
  return reports().map((line) => JSON.parse(line) as unknown);
}
