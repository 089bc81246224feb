// A message expires only at the head of its queue, so each queue has one fixed delay: a power of two, in seconds. A
// delayed message's routing key spells its delay in binary, and it waits in the queue of each bit that is set.
// The names, keys and arguments in this file are stored on users' brokers.
import { PublishRefusedError } from '../../core/errors.js';
import { storedProperties } from '../../core/message/copy.js';
import { Header } from '../../core/message/headers.js';
import { exchangeDeclaration, holdingQueueDeclaration } from '../../core/topology/declarations.js';
import { Planner, type TopologyPlan, type WorkQueue } from '../../core/topology/planner.js';
import { topic } from '../../core/topology/values.js';
import type { Outgoing } from '../../core/transport/wire.js';

/** Where delayed messages arrive when due. Its dead-letter queue takes those that nothing accepts then. */
export const DUE_QUEUE = 'warren.delay';

/** How often a due message is offered again to a queue that is full. */
export const DUE_RETRIES: readonly number[] = Array<number>(6).fill(10_000);

/** 2 ** 22 seconds is more than 30 days. */
const LEVELS = 22;

const levelName = (level: number): string => `${DUE_QUEUE}.${2 ** level}s`;

/** The level at which a delay enters the chain: that of its highest bit. */
export function entryLevel(seconds: number): number {
  return 31 - Math.clz32(seconds);
}

/** The due queue with its failure queues. */
export function planDueQueue(): { planner: Planner; queue: WorkQueue } {
  const planner = new Planner();
  const queue = planner.queue('delayed publishing', DUE_QUEUE);
  planner.failureQueues('delayed publishing', queue, DUE_RETRIES);
  return { planner, queue };
}

/** The chain from `top` down to the due queue. */
export function planDelayChain(top: number): TopologyPlan {
  const levels = Array.from({ length: top + 1 }, (_, level) => level);
  const pattern = (level: number, bit: 0 | 1): string => `${'*.'.repeat(LEVELS - 1 - level)}${bit}.#`;
  const onward = (level: number): Record<string, string> =>
    level > 0
      ? { 'x-dead-letter-exchange': levelName(level - 1) }
      : { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': DUE_QUEUE };

  return {
    exchanges: levels.map((level) => exchangeDeclaration('delayed publishing', topic(levelName(level)))),
    queues: [
      ...planDueQueue().planner.plan().queues,
      ...levels.map((level) => holdingQueueDeclaration(levelName(level), DUE_QUEUE, 1000 * 2 ** level, onward(level))),
    ],
    bindings: levels.flatMap((level) => {
      const source = levelName(level);
      return [
        { source, routingKey: pattern(level, 1), destination: source, destinationType: 'queue', arguments: {} },
        level > 0
          ? {
              source,
              routingKey: pattern(level, 0),
              destination: levelName(level - 1),
              destinationType: 'exchange',
              arguments: {},
            }
          : { source, routingKey: pattern(level, 0), destination: DUE_QUEUE, destinationType: 'queue', arguments: {} },
      ];
    }),
    unbind: [],
  };
}

/** An app's plan with the whole chain added. */
export function withDelayChain(plan: TopologyPlan): TopologyPlan {
  const { exchanges, queues, bindings } = planDelayChain(LEVELS - 1);
  return {
    ...plan,
    exchanges: [...plan.exchanges, ...exchanges],
    queues: [...plan.queues, ...queues],
    bindings: [...plan.bindings, ...bindings],
  };
}

/** Addresses a message to the chain, recording where it goes when due. */
export function intoChain({ exchange, routingKey, mandatory, properties, body }: Outgoing, seconds: number): Outgoing {
  if (properties.userId !== undefined || properties.headers?.['BCC'] !== undefined) {
    throw new PublishRefusedError(
      'invalid',
      'A delayed message is published again when due, so it can carry neither userId nor BCC. Leave that out.',
    );
  }
  return {
    exchange: levelName(entryLevel(seconds)),
    routingKey: [...seconds.toString(2).padStart(LEVELS, '0')].join('.'),
    mandatory: true,
    body,
    properties: storedProperties(
      { ...properties, priority: undefined },
      {
        [Header.delayExchange]: exchange,
        [Header.delayRoutingKey]: routingKey,
        [Header.delayMandatory]: mandatory,
        // From RabbitMQ 4 on, a priority moves a message to the head of its queue, where it keeps earlier ones from expiring.
        ...(properties.priority !== undefined && { [Header.delayPriority]: properties.priority }),
      },
    ),
  };
}
