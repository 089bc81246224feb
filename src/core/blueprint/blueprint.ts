import type { QueueSpec } from '../consuming/handler.js';
import type { ConsumerOptions } from '../consuming/options.js';
import { ConfigError } from '../errors.js';
import type { Settings } from '../options.js';
import { withDelayChain } from '../publishing/delay-chain.js';
import { retryPolicy } from '../retry/policy.js';
import { Planner, type TopologyPlan, type WorkQueue } from '../topology/planner.js';
import { type Contract, isKind } from '../topology/values.js';
import type { BindingDeclaration } from '../transport/wire.js';
import { checkDefinitions, TOPOLOGY } from './check-definitions.js';
import type { Definitions, HandlerDefinition, PublishDefinition } from './definitions.js';
import { effectiveOptions, queueSpec } from './queue-spec.js';
import { describeChoices, findIdlePattern } from './selection.js';

/** A checked handler. */
export interface HandlerBlueprint<H extends HandlerDefinition = HandlerDefinition> {
  readonly definition: H;
  /** Its options in full. */
  readonly options: ConsumerOptions;
  /** For each `@Bind`, its bindings and its contract. */
  readonly binds: readonly { readonly bindings: readonly BindingDeclaration[]; readonly contract?: Contract }[];
}

/** A checked queue with its handlers. */
export interface QueueBlueprint<H extends HandlerDefinition = HandlerDefinition> {
  readonly spec: QueueSpec;
  readonly handlers: readonly HandlerBlueprint<H>[];
}

/** Everything about one connection that is known without a broker. */
export interface Blueprint<H extends HandlerDefinition = HandlerDefinition> {
  readonly plan: TopologyPlan;
  readonly queues: readonly QueueBlueprint<H>[];
  readonly publishers: readonly PublishDefinition[];
  /** Resolves names in code, and checks values that turn up later. */
  readonly planner: Planner;
}

/** Checks an app's options and decorators and draws up its plan. Pure: it throws a `ConfigError` or succeeds. */
export function drawBlueprint<H extends HandlerDefinition>(
  settings: Settings,
  definitions: Definitions<H>,
): Blueprint<H> {
  const renamed = Object.entries(settings.queues).flatMap(([key, { name }]) =>
    name ? [[key, name.trim()] as const] : [],
  );
  const planner = new Planner(new Map(renamed));
  checkDefinitions(settings, definitions);
  defineAll(planner, settings, definitions);

  const byQueue = new Map<WorkQueue, H[]>();
  for (const handler of definitions.handlers) {
    const queue = planner.queue(handler.name, handler.queue);
    byQueue.set(queue, [...(byQueue.get(queue) ?? []), handler]);
  }
  const queues = Array.from(byQueue, ([queue, handlers]) => drawQueue(planner, settings, queue, handlers));

  for (const { from, to, keys } of settings.topology.bindings ?? []) {
    const destination = isKind(to, 'exchange')
      ? planner.exchange(TOPOLOGY, to)
      : planner.queue(TOPOLOGY, to).declaration;
    planner.bind(TOPOLOGY, planner.exchange(TOPOLOGY, from), destination, keys);
  }
  for (const { from, to, keys } of settings.topology.unbind ?? []) planner.unbind(TOPOLOGY, from, to, keys);
  checkSelections(planner, settings, queues);
  const plan = settings.delays ? withDelayChain(planner.plan()) : planner.plan();
  return { plan, queues, publishers: definitions.publishers, planner };
}

/** Values go first, so that a bare name finds its definition wherever in the app that is. */
function defineAll(planner: Planner, { topology }: Settings, { handlers, publishers }: Definitions): void {
  const mentions: [where: string, kind: 'exchange' | 'queue', reference: unknown][] = [];
  for (const exchange of topology.exchanges ?? []) mentions.push([TOPOLOGY, 'exchange', exchange]);
  for (const queue of topology.queues ?? []) mentions.push([TOPOLOGY, 'queue', queue]);
  for (const { from, to } of topology.bindings ?? []) {
    mentions.push([TOPOLOGY, 'exchange', from], [TOPOLOGY, isKind(to, 'exchange') ? 'exchange' : 'queue', to]);
  }
  for (const { name, queue, binds } of handlers) {
    mentions.push([name, 'queue', queue]);
    for (const { exchange } of binds) mentions.push([name, 'exchange', exchange]);
  }
  for (const { name, route } of publishers) {
    const target = 'contract' in route.target ? route.target.contract : route.target;
    if ('queue' in target) mentions.push([name, 'queue', target.queue]);
    else if (target.exchange !== '') mentions.push([name, 'exchange', target.exchange]);
  }
  for (const names of [false, true]) {
    for (const [where, kind, reference] of mentions)
      if ((typeof reference === 'string') === names) planner[kind](where, reference as string);
  }
}

function drawQueue<H extends HandlerDefinition>(
  planner: Planner,
  settings: Settings,
  queue: WorkQueue,
  definitions: H[],
): QueueBlueprint<H> {
  const options = effectiveOptions(settings, queue, definitions);
  const spec = queueSpec(settings, queue, definitions, options);
  if (queue.declaration.role === 'work' && !spec.atMostOnce) {
    const delays = spec.orderBy ? [] : options.flatMap(({ retry }) => retryPolicy(retry).delays);
    planner.failureQueues(definitions[0]!.name, queue, delays);
  }
  const handlers = definitions.map((definition, index) => ({
    definition,
    options: options[index]!,
    binds: definition.binds.map(({ exchange, keys, contract }) => {
      const source = planner.exchange(definition.name, exchange);
      // A contract always has a key, even where its exchange ignores it.
      const ownKeys = contract && source.type === 'fanout' ? undefined : keys;
      return { contract, bindings: planner.bind(definition.name, source, queue.declaration, ownKeys) };
    }),
  }));
  return { spec, handlers };
}

/** A misspelt name in configuration would otherwise do nothing, silently. */
function checkSelections(
  planner: Planner,
  { queues: overrides, consume }: Settings,
  queues: readonly QueueBlueprint[],
): void {
  const consumed = queues.map(({ spec }) => spec.queue);
  const known = describeChoices(consumed);
  for (const key of Object.keys(overrides)) {
    if (planner.findQueue(key)) continue;
    throw new ConfigError(
      `WarrenModule: queues has an entry for '${key}', but the app has no such queue. Correct the key, or list the queue in topology.queues. ${known}`,
    );
  }
  const idle = typeof consume === 'boolean' ? undefined : findIdlePattern([consume].flat(), consumed);
  if (idle === undefined) return;
  throw new ConfigError(
    `WarrenModule: the consume pattern '${idle}' matches no queue. ${/^(?:true|false)$/i.test(idle) ? 'Pass a boolean, not text.' : known}`,
  );
}
