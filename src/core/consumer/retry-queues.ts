import type { Connector } from '../connection/connector.js';
import type { Prerequisite, TopologyManager } from '../connection/topology-manager.js';
import { retryQueueDeclaration, retryQueueName } from '../topology/declarations.js';
import { EMPTY_PLAN } from '../topology/planner.js';
import type { Outgoing } from '../transport/wire.js';
import { ignore } from '../util/async.js';
import { isShortString } from '../util/rules.js';

/** A queue in which a message can wait for its retry. */
interface RetryTarget {
  readonly queue: string;
  readonly needs?: Prerequisite;
  /** Adds to a copy what makes it wait for the right time. */
  address(copy: Outgoing): Outgoing;
}

/**
 * Finds the retry queue for a delay. Each scheduled delay has a queue in the app's topology. Any other delay becomes the
 * expiry of a message in a queue that is declared on first use, one for each power of two seconds. Messages expire only
 * at the head of a queue, so such a message is never early, and waits less than twice its delay or one second.
 */
export class RetryQueues {
  private readonly onDemand = new Map<number, Prerequisite>();

  constructor(
    private readonly owner: string,
    private readonly scheduled: readonly number[],
    private readonly connector: Pick<Connector, 'session'>,
    private readonly topology: Pick<TopologyManager, 'prerequisite'>,
  ) {}

  /** Resolves with nothing if the queue does not exist and this account cannot declare it. */
  async find(delay: number): Promise<RetryTarget | undefined> {
    if (this.scheduled.includes(delay)) return { queue: retryQueueName(this.owner, delay), address: (copy) => copy };

    const ttl = 1000 * 2 ** Math.max(0, Math.ceil(Math.log2(delay / 1000)));
    const declaration = retryQueueDeclaration(this.owner, ttl);
    if (!isShortString(declaration.name)) return undefined;
    const needs = this.onDemand.get(ttl) ?? this.topology.prerequisite({ ...EMPTY_PLAN, queues: [declaration] });
    this.onDemand.set(ttl, needs);
    const { session } = this.connector;
    if (!needs.met && session) await needs.meet(session).catch(ignore);
    if (!needs.met) return undefined;
    return {
      queue: declaration.name,
      needs,
      address: (copy) => ({ ...copy, properties: { ...copy.properties, expiration: String(delay) } }),
    };
  }
}
