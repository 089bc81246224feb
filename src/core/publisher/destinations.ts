import { isDeepStrictEqual } from 'node:util';
import type { Prerequisite, TopologyManager } from '../connection/topology-manager.js';
import { ConfigError } from '../errors.js';
import type { PlannedExchange, PlannedQueue } from '../topology/declarations.js';
import { EMPTY_PLAN, type Planner } from '../topology/planner.js';
import { type Exchange, isKind, type Queue } from '../topology/values.js';

/** An exchange or queue as the broker knows it. */
export interface Destination {
  readonly name: string;
  readonly needs?: Prerequisite;
}

const WHERE = 'a value given to Publisher or RpcClient';

/** Resolves what callers name as a destination. A value is checked against the app's own and declared on first use. */
export class Destinations {
  private readonly byValue = new WeakMap<Exchange | Queue, Destination>();
  private readonly byName = new Map<string, { value: Exchange | Queue; destination: Destination }>();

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
    let known = this.byName.get(key);
    if (!known || !isDeepStrictEqual(known.value, value)) {
      const planned = this.define(value);
      known = { value, destination: known?.destination ?? { name: planned.name, needs: this.needsOf(planned) } };
      this.byName.set(key, known);
    }
    this.byValue.set(value, known.destination);
    return known.destination;
  }

  private define(value: Exchange | Queue): PlannedExchange | PlannedQueue {
    const planner = this.getPlanner();
    return isKind(value, 'queue') ? planner.queue(WHERE, value).declaration : planner.exchange(WHERE, value);
  }

  private needsOf(planned: PlannedExchange | PlannedQueue): Prerequisite | undefined {
    if (!planned.declare) return undefined;
    if (!('role' in planned)) return this.topology.prerequisite({ ...EMPTY_PLAN, exchanges: [planned] });
    const { queues } = this.getPlanner().plan();
    return this.topology.prerequisite({ ...EMPTY_PLAN, queues: queues.filter(({ owner }) => owner === planned.name) });
  }
}
