import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { Log } from '../../log.js';
import { andFinally, andThen, ignore, resolveResult } from '../../util/async.js';
import { inCleanContext } from '../../util/clean-context.js';
import { messageOf } from '../../util/text.js';
import type { Attempt, Produced } from '../attempt.js';
import { compose, type Next, NOTHING_PRODUCED, type Step } from '../pipeline.js';
import { type Invoke, readPayload } from './invoke.js';

/** Wraps one call of a batch handler, as a `Step` wraps one message. */
export type BatchStep = (attempts: readonly Attempt[], next: () => Promise<void>) => Promise<void>;

/** What a batch handler is made of. */
export interface BatchHandler {
  readonly invoke: Invoke;
  readonly schema: StandardSchemaV1 | undefined;
  readonly steps: readonly (BatchStep | undefined | false)[];
  readonly log: Log;
}

/** A message whose own pipeline waits for the batch's call. */
interface Member {
  readonly attempt: Attempt;
  payload: unknown;
  resolve(produced: Produced): void;
  reject(error: unknown): void;
}

/**
 * The pipeline of a batch handler. Each message goes through `steps`, decoding and validation alone, so one that fails
 * there leaves the batch. The handler is called once with the rest, in a clean async context. If it throws, each
 * unsettled message runs again as a batch of one.
 */
export function batchPipeline(steps: readonly (Step | undefined | false)[], handler: BatchHandler): Next {
  /** For each batch, the messages that have joined the call, or have dropped out, so far. */
  const arrivals = new WeakMap<readonly Attempt[], Map<Attempt, Member | undefined>>();

  const arrive = (attempt: Attempt, member?: Member): void => {
    const batch = attempt.batch!;
    const members = arrivals.get(batch) ?? new Map<Attempt, Member | undefined>();
    if (members.size === 0) arrivals.set(batch, members);
    if (members.has(attempt)) return member?.reject(new Error('A message can join its batch only once.'));
    if (members.set(attempt, member).size < batch.length) return;
    const joined = batch.flatMap((one) => members.get(one) ?? []);
    if (joined.length > 0) void inCleanContext((all) => run(handler, all), joined);
  };
  const join: Next = (attempt) =>
    andThen(
      readPayload(attempt, handler.schema),
      (payload) => new Promise<Produced>((resolve, reject) => arrive(attempt, { attempt, payload, resolve, reject })),
    );

  const pipeline = compose(steps, join);
  return (attempt) =>
    andFinally(
      () => pipeline(attempt),
      () => arrive(attempt),
    );
}

async function run(handler: BatchHandler, members: readonly Member[]): Promise<void> {
  try {
    await call(handler, members);
  } catch (error) {
    return members.length === 1 ? members[0]!.reject(error) : runSingly(handler, members, error);
  }
  for (const member of members) member.resolve(NOTHING_PRODUCED);
}

async function runSingly(handler: BatchHandler, members: readonly Member[], error: unknown): Promise<void> {
  const isOpen = ({ attempt }: Member): boolean => !attempt.outcome && !attempt.hasFailed;
  const { attempt: first } = members[0]!;
  if (members.some(isOpen)) {
    handler.log.warn(
      `failed batches on '${first.delivery.queue}'`,
      `${first.handler.name} failed a batch of ${members.length}, whose messages now run singly: ${messageOf(error)}`,
    );
  }
  for (const member of members) {
    try {
      if (!isOpen(member)) member.resolve(NOTHING_PRODUCED);
      else {
        // The failed call may have changed the payload.
        member.payload = await readPayload(member.attempt, handler.schema);
        await inCleanContext((one) => run(handler, one), [member]);
      }
    } catch (failure) {
      member.reject(failure);
    }
  }
}

function call({ invoke, steps }: BatchHandler, members: readonly Member[]): Promise<void> {
  const attempts = members.map(({ attempt }) => attempt);
  const payloads = members.map(({ payload }) => payload);
  const deliveries = attempts.map(({ delivery }) => delivery);
  const last = async (): Promise<void> => resolveResult(invoke(payloads, deliveries), ignore);
  return steps.reduceRight<() => Promise<void>>((next, step) => (step ? () => step(attempts, next) : next), last)();
}
