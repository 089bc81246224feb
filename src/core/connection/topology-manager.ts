import type { Context } from '../context.js';
import type { PlannedQueue } from '../topology/declarations.js';
import { applyPlan } from '../topology/declare.js';
import type { TopologyPlan } from '../topology/planner.js';
import type { TopologyProblem } from '../topology/problems.js';
import type { Transport } from '../transport/transport.js';
import type { QueueStats } from '../transport/wire.js';
import { backoff, sleep } from '../util/async.js';
import { messageOf } from '../util/text.js';
import { QueueProbe } from './queue-probe.js';
import type { Session } from './session.js';
import { SpareConnection } from './spare-connection.js';
import { lastingPart, unbindEnded, temporaryPart } from './temporary-plan.js';
import { TransientQueues } from './transient-queues.js';

/** Part of the topology that is declared on first use. */
export interface Prerequisite {
  /** Whoever finds it missing on the broker sets this back to `false`. */
  met: boolean;
  /** It includes the queues that take the message, so a message that is returned shows that it is missing. */
  readonly hasQueues: boolean;
  /** What it declares, for a message that is stored now and sent by another process. */
  readonly plan?: TopologyPlan;
  /** Declares it. Rejects with a `TopologyError` if the broker objects. */
  meet(session: Session): Promise<void>;
}

/** One session's spare connection, and its users. */
interface SpareUsers {
  readonly spare: SpareConnection;
  readonly probe: QueueProbe;
  readonly transient: TransientQueues;
}

/** The least time between two repairs, so that many failures at once do not cause as many declarations. */
const REPAIR_INTERVAL = 100;

/** Keeps the app's topology on the broker: at start-up, after each reconnect, and when a part is found missing. */
export class TopologyManager {
  /** What the broker refuses now. */
  problem: string | undefined;
  private readonly onDemand: Prerequisite[] = [];
  /** The queues that were declared on first use, by name. */
  private readonly usedOnDemand = new Map<string, { queue: PlannedQueue; needs: Prerequisite }>();
  private readonly spares = new WeakMap<Session, SpareUsers>();
  /** The sessions whose temporary queues may still be bound. */
  private sessionIds: string[] = [];
  private plan?: TopologyPlan;
  private session?: Session;
  private repairing?: Promise<void>;
  private retrying?: Session;

  constructor(
    private readonly context: Context,
    private readonly transport: Pick<Transport, 'inProcess' | 'connect'>,
  ) {}

  /** At start-up a refusal rejects. Later, what can be declared is, and the rest is tried again in the background. */
  async prepare(session: Session, plan: TopologyPlan, strict: boolean): Promise<void> {
    this.plan = plan;
    this.session = session;
    for (const prerequisite of this.onDemand) prerequisite.met = false;
    // Usually they are gone already, so a channel error means nothing.
    await applyPlan(session.control, session.id, unbindEnded(plan, this.sessionIds), 'declare');
    this.sessionIds = [session.id];
    const [first] = await this.applyAll(session, plan);
    if (first && strict) throw first.error;
    this.report(session, first?.error.message);
  }

  /** Whether no repair is under way. */
  get idle(): boolean {
    return !this.repairing;
  }

  /** Declares the plan again. Calls that overlap share one run. Never rejects. */
  repair(): Promise<void> {
    const { session } = this;
    if (!session || session.ended.aborted) return Promise.resolve();
    return (this.repairing ??= this.redeclare(session).finally(() => (this.repairing = undefined)));
  }

  /** Declares a small plan now, or checks it under `declare: false`. Rejects with a `TopologyError` if the broker objects. */
  async declare(session: Session, plan: TopologyPlan): Promise<void> {
    // A copy for a retry queue that does not exist would be offered for ever. Without that queue it waits in the process.
    const onlyRetryQueues = plan.exchanges.length === 0 && plan.queues.every(({ role }) => role === 'retry');
    const [first] = await this.apply(session, plan, onlyRetryQueues ? 'confirm' : 'check');
    if (first) throw first.error;
  }

  /** Makes a prerequisite of a small plan. It is declared once for each session that uses it. */
  prerequisite(plan: TopologyPlan, declared?: () => void): Prerequisite {
    const prerequisite: Prerequisite = {
      met: false,
      plan,
      hasQueues: plan.queues.length > 0,
      meet: async (session) => {
        await this.declare(session, plan);
        for (const queue of plan.queues) this.usedOnDemand.set(queue.name, { queue, needs: prerequisite });
        prerequisite.met = true;
        declared?.();
      },
    };
    this.onDemand.push(prerequisite);
    return prerequisite;
  }

  /** The queues of the plan, and those that this process has declared on first use. */
  queuesInUse(): PlannedQueue[] {
    const all = [...Array.from(this.usedOnDemand.values(), ({ queue }) => queue), ...(this.plan?.queues ?? [])];
    return [...new Map(all.map((queue) => [queue.name, queue])).values()];
  }

  /** Declares one of `queuesInUse` again, together with its exchanges and bindings. */
  restore(session: Session, queue: string): Promise<void> {
    return this.usedOnDemand.get(queue)?.needs.meet(session) ?? this.repair();
  }

  /** The counts of a queue, by its name on the broker. Rejects with a `TopologyError` if the queue has no leader. */
  stats(session: Session, queue: string): Promise<QueueStats> {
    const isClassic = this.plan?.queues.some(
      ({ name, arguments: args }) => name === queue && args['x-queue-type'] === 'classic',
    );
    if (isClassic || this.transport.inProcess) return session.withChannel((channel) => channel.checkQueue(queue));
    return this.spareUsers(session).probe.stats(queue);
  }

  /** The connection for calls that must not cost the consumers theirs. */
  spare(session: Session): SpareConnection {
    return this.spareUsers(session).spare;
  }

  private spareUsers(session: Session): SpareUsers {
    let users = this.spares.get(session);
    if (!users) {
      const spare = new SpareConnection(this.transport, session, this.context.settings.name);
      users = { spare, probe: new QueueProbe(session, spare), transient: new TransientQueues(spare) };
      this.spares.set(session, users);
    }
    return users;
  }

  /** `check` is what an app with `declare: false` does in place of declaring. */
  private async apply(session: Session, whole: TopologyPlan, check: 'check' | 'confirm'): Promise<TopologyProblem[]> {
    if (!this.context.settings.declare) return applyPlan(session.control, session.id, whole, check);
    const { plan, problems } = this.transport.inProcess
      ? { plan: whole, problems: [] }
      : await this.spareUsers(session).transient.screen(whole);
    return [...problems, ...(await applyPlan(session.control, session.id, plan, 'declare'))];
  }

  /** Nobody else can declare a session's temporary queues, so `declare: false` does not hold for them. */
  private async applyAll(session: Session, plan: TopologyPlan): Promise<TopologyProblem[]> {
    return [
      ...(await this.apply(session, lastingPart(plan), 'check')),
      ...(await applyPlan(session.control, session.id, temporaryPart(plan, session.id), 'declare')),
    ];
  }

  private async redeclare(session: Session): Promise<void> {
    if (!this.transport.inProcess) await sleep(REPAIR_INTERVAL, session.ended);
    const problem = await this.applyAll(session, this.plan!).then(([first]) => first?.error.message, messageOf);
    if (!session.ended.aborted) this.report(session, problem);
  }

  private report(session: Session, problem: string | undefined): void {
    this.problem = problem;
    if (problem === undefined) return;
    this.context.log.error('topology problems', problem);
    if (this.retrying !== session) void this.repairUntilDeclared(session);
  }

  private async repairUntilDeclared(session: Session): Promise<void> {
    this.retrying = session;
    for (let failures = 0; this.problem !== undefined && !session.ended.aborted; failures++) {
      await sleep(backoff(failures), session.ended);
      if (!session.ended.aborted) await this.repair();
    }
    if (this.retrying === session) this.retrying = undefined;
  }
}
