// A message expires only at the head of its queue, so each queue of a chain has one fixed delay: a power of two, in
// seconds. A delayed message waits in the queue of each bit that is set in its delay, and then reaches the due queue.
import { PermanentError, PublishRefusedError } from '../../core/errors.js';
import { restoredProperties, storedProperties } from '../../core/message/copy.js';
import { Header, isPublisherHeader, pickHeaders } from '../../core/message/headers.js';
import { Planner, type TopologyPlan, type WorkQueue } from '../../core/topology/planner.js';
import type { Incoming, Outgoing, Table } from '../../core/transport/wire.js';

/** The queues in which delayed messages wait, and how a message enters them. */
export interface Chain {
  /** Where messages arrive when due. Its dead-letter queue takes those that nothing accepts then. */
  readonly dueQueue: string;
  /** The account whose messages it holds. The shared chain holds those of any account. */
  readonly account?: string;
  /** The exchanges, queues and bindings from level `top` down to the due queue. */
  plan(top: number): TopologyPlan;
  /** What routes a message through the queues that add up to `seconds`. */
  entry(seconds: number): { exchange: string; routingKey: string; headers?: Table };
}

/** A message that is to be published later. */
export interface Delayed {
  readonly message: Outgoing;
  /** In milliseconds since 1970. Messages from 0.1.0 have none. */
  readonly dueAt: number | undefined;
}

/** A message that some other client put into the delay queues. */
export class ForeignMessageError extends PermanentError {
  static readonly NAME = 'ForeignMessageError';
  override readonly name = ForeignMessageError.NAME;
}

/** Names the feature in errors about its topology. */
export const WHERE = 'delayed publishing';

/** 2 ** 22 seconds is more than 30 days. */
export const LEVELS = 22;

/** The wait before a due message is offered again. */
export const RETRY_DELAY = 10_000;

/** How often a due message is offered again to a queue that is full. */
export const DUE_RETRIES: readonly number[] = Array<number>(6).fill(RETRY_DELAY);

/** The level at which a delay enters a chain: that of its highest bit. */
export function entryLevel(seconds: number): number {
  return 31 - Math.clz32(seconds);
}

/** The levels from 0 to `top`. */
export function levelsUpTo(top: number): number[] {
  return Array.from({ length: top + 1 }, (_, level) => level);
}

/** A due queue, and the plan of it with its retry and dead-letter queues. */
export function planDueQueue(name: string): { plan: TopologyPlan; queue: WorkQueue } {
  const planner = new Planner();
  const queue = planner.queue(WHERE, name);
  planner.failureQueues(WHERE, queue, DUE_RETRIES);
  return { plan: planner.plan(), queue };
}

/** Addresses a message to a chain, to wait there for `seconds`, and records where it goes then. */
export function intoChain(chain: Chain, { message, dueAt }: Delayed, seconds: number): Outgoing {
  const { properties, body } = message;
  if (properties.userId !== undefined || properties.headers?.['BCC'] !== undefined) {
    throw new PublishRefusedError(
      'invalid',
      'A delayed message is published again when due, so it can carry neither userId nor BCC. Leave that out.',
    );
  }
  const { exchange, routingKey, headers } = chain.entry(seconds);
  const stored = storedProperties(
    { ...properties, priority: undefined },
    {
      ...headers,
      [Header.delayExchange]: message.exchange,
      [Header.delayRoutingKey]: message.routingKey,
      [Header.delayMandatory]: message.mandatory,
      [Header.delayDue]: dueAt,
      // From RabbitMQ 4 on, a priority moves a message to the head of its queue, where it keeps earlier ones from expiring.
      ...(properties.priority !== undefined && { [Header.delayPriority]: properties.priority }),
    },
  );
  return { exchange, routingKey, mandatory: true, body, properties: { ...stored, userId: chain.account } };
}

/** Reads what `intoChain` recorded. Gives nothing for a message that names no destination. */
export function outOfChain(stored: Pick<Incoming, 'properties' | 'body'>): Delayed | undefined {
  const { headers = {}, ...properties } = restoredProperties(stored.properties);
  const { [Header.delayExchange]: exchange, [Header.delayRoutingKey]: routingKey } = headers;
  if (typeof exchange !== 'string' || typeof routingKey !== 'string') return undefined;
  const { [Header.delayPriority]: priority, [Header.delayDue]: dueAt } = headers;
  return {
    dueAt: Number.isFinite(dueAt) ? (dueAt as number) : undefined,
    message: {
      exchange,
      routingKey,
      mandatory: headers[Header.delayMandatory] !== false,
      body: stored.body,
      properties: {
        ...properties,
        userId: undefined,
        priority: typeof priority === 'number' ? priority : undefined,
        headers: pickHeaders(headers, isPublisherHeader),
      },
    },
  };
}
