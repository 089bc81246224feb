import type { PlannedQueue } from '../topology/declarations.js';
import type { TopologyPlan } from '../topology/planner.js';
import { explainTransient, type TopologyProblem } from '../topology/problems.js';
import { type BrokerError, hasReplyCode, ReplyCode } from '../transport/broker-error.js';
import type { SpareConnection } from './spare-connection.js';

/**
 * RabbitMQ 4.3 refuses to create a queue that is neither durable nor exclusive, and closes the connection over it. So
 * such a queue is first declared on the spare connection. A refusal holds for the session, because the setting that
 * lifts it needs a restart of the node.
 */
export class TransientQueues {
  private readonly refusals = new Map<string, BrokerError>();

  constructor(private readonly spare: SpareConnection) {}

  /** The plan without the queues that the broker refuses, and a problem for each of those. */
  async screen(plan: TopologyPlan): Promise<{ plan: TopologyPlan; problems: TopologyProblem[] }> {
    const refused = new Map<PlannedQueue, TopologyProblem>();
    for (const queue of plan.queues) {
      if (!queue.declare || queue.durable || queue.exclusive) continue;
      const refusal = this.refusals.get(queue.name) ?? (await this.tryDeclaring(queue));
      if (refusal) refused.set(queue, explainTransient(queue, refusal));
    }
    const owners = new Set(Array.from(refused.keys(), ({ name }) => name));
    const queues = plan.queues.filter(({ owner }) => !owners.has(owner));
    return { plan: { ...plan, queues }, problems: [...refused.values()] };
  }

  private async tryDeclaring(queue: PlannedQueue): Promise<BrokerError | undefined> {
    try {
      await this.spare.withChannel((channel) => channel.declareQueue(queue));
    } catch (error) {
      // The ordinary declaration that follows reports any other failure.
      if (hasReplyCode(error, ReplyCode.internalError) && error.message.includes('transient_nonexcl_queues'))
        this.refusals.set(queue.name, error);
    }
    return this.refusals.get(queue.name);
  }
}
