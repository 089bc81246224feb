import { isDeepStrictEqual } from 'node:util';
import type { Session } from '../connection/session.js';
import type { Prerequisite, TopologyManager } from '../connection/topology-manager.js';
import { ConfigError } from '../errors.js';
import type { PlannedExchange, PlannedQueue } from '../topology/declarations.js';
import { EMPTY_PLAN, Planner, type TopologyPlan } from '../topology/planner.js';
import { type Exchange, isKind, type Queue } from '../topology/values.js';
import { BoundedMap } from '../util/bounded-map.js';

/** An exchange or queue as the broker knows it. */
export interface Destination {
  readonly name: string;
  readonly needs?: Prerequisite;
}

interface Known {
  readonly value: Exchange | Queue;
  readonly destination: Destination;
}

const WHERE = 'a value given to Publisher or RpcClient';
const MAX_NAMES = 1024;

/** Resolves what callers name as a destination. A value is checked against the app's own and declared on first use. */
export class Destinations {
  private readonly byValue = new WeakMap<Exchange | Queue, Destination>();
  /** The first names, and the app's own. The app's planner and the topology manager also keep these for good. */
  private readonly kept = new Map<string, Known>();
  /** Later names. One that was forgotten is declared again on its next use. */
  private readonly recent = new BoundedMap<string, Known>(MAX_NAMES);

  constructor(
    private readonly topology: TopologyManager,
    private readonly getPlanner: () => Planner,
  ) {}

  exchange(reference: Exchange | string): Destination {
    if (!isKind(reference, 'exchange')) return { name: reference };
    return this.byValue.get(reference) ?? this.resolve(reference);
  }

  queue(reference: Queue | string): Destination {
    if (isKind(reference, 'temporary-queue')) {
      throw new ConfigError('A temporary queue cannot be sent to. Publish to the exchange that it is bound to.');
    }
    if (!isKind(reference, 'queue'))
      return { name: this.getPlanner().findQueue(reference)?.declaration.name ?? reference };
    return this.byValue.get(reference) ?? this.resolve(reference);
  }

  /** Whether the queue certainly has no dead-letter queue of Warren's behind it. */
  isShared(reference: Queue | string): boolean {
    const queue = isKind(reference, 'queue') ? reference : this.getPlanner().findQueue(reference);
    return queue?.options.shared === true;
  }

  /** A value that is written at the call is a new object each time, and comparing it costs far less than checking it. */
  private resolve(value: Exchange | Queue): Destination {
    const key = `${value.kind} ${value.name}`;
    let known = this.kept.get(key) ?? this.recent.get(key);
    if (!known || !isDeepStrictEqual(known.value, value)) {
      const isKept = this.kept.has(key) || this.kept.size < MAX_NAMES || this.isPlanned(value);
      const planner = isKept ? this.getPlanner() : new Planner();
      if (known) define(planner, known.value);
      const planned = define(planner, value);
      const destination = known?.destination ?? { name: planned.name, needs: this.needsOf(planned, planner, isKept) };
      (isKept ? this.kept : this.recent).set(key, (known = { value, destination }));
    }
    this.byValue.set(value, known.destination);
    return known.destination;
  }

  private isPlanned(value: Exchange | Queue): boolean {
    const planner = this.getPlanner();
    if (isKind(value, 'queue') && planner.findQueue(value)) return true;
    return planner.plan()[isKind(value, 'queue') ? 'queues' : 'exchanges'].some(({ name }) => name === value.name);
  }

  private needsOf(planned: PlannedExchange | PlannedQueue, planner: Planner, isKept: boolean): Destination['needs'] {
    if (!planned.declare) return undefined;
    const plan =
      'role' in planned
        ? { ...EMPTY_PLAN, queues: planner.plan().queues.filter(({ owner }) => owner === planned.name) }
        : { ...EMPTY_PLAN, exchanges: [planned] };
    return isKept ? this.topology.prerequisite(plan) : new DeclaredOnUse(plan, this.topology);
  }
}

function define(planner: Planner, value: Exchange | Queue): PlannedExchange | PlannedQueue {
  return isKind(value, 'queue') ? planner.queue(WHERE, value).declaration : planner.exchange(WHERE, value);
}

/** It records the session in which it was met, so no list has to hold it in order to reset it after a reconnect. */
class DeclaredOnUse implements Prerequisite {
  readonly hasQueues: boolean;
  private session: Session | undefined = undefined;

  constructor(
    readonly plan: TopologyPlan,
    private readonly topology: TopologyManager,
  ) {
    this.hasQueues = plan.queues.length > 0;
  }

  get met(): boolean {
    return this.session !== undefined && !this.session.ended.aborted;
  }

  set met(met: boolean) {
    if (!met) this.session = undefined;
  }

  async meet(session: Session): Promise<void> {
    await this.topology.declare(session, this.plan);
    this.session = session;
  }
}
