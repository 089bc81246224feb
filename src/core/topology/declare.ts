import { TopologyError } from '../errors.js';
import { type BrokerError, isObjection, ReplyCode } from '../transport/broker-error.js';
import type { Channel, Connection } from '../transport/transport.js';
import type { BindingDeclaration } from '../transport/wire.js';
import type { PlannedExchange, PlannedQueue } from './declarations.js';
import type { TopologyPlan } from './planner.js';

/**
 * `declare` creates what is missing. `check` only asks whether each exchange and queue exists, and needs no configure
 * permission. `compare` also finds those that differ, and still changes nothing.
 */
export type DeclareMode = 'declare' | 'check' | 'compare';

/** One part of a plan that the broker does not have as planned. */
export interface TopologyProblem {
  readonly kind: 'missing' | 'conflict' | 'refused';
  readonly subject: 'exchange' | 'queue' | 'binding';
  readonly name: string;
  readonly error: TopologyError;
}

type Subject = PlannedExchange | PlannedQueue | BindingDeclaration;
type Step = readonly [Subject, (channel: Channel) => Promise<unknown>];

/** A channel makes one call at a time, and a declaration is mostly waiting, so several channels share the steps. */
const CHANNELS = 8;
const STEPS_PER_CHANNEL = 3;
const INEQUIVALENT = /inequivalent arg '([^']+)'.*?: received (.*) but current is (.*)$/s;

/** A temporary queue gets a new name on each connection, because reusing one races the broker's clean-up. */
export function nameOnConnection(queue: PlannedQueue, connectionId: string): string {
  return queue.role === 'temporary' ? `${queue.name}.${connectionId}` : queue.name;
}

/** Brings a plan to the broker, as far as it goes, and lists what did not. Rejects only if the connection fails. */
export async function applyPlan(
  connection: Connection,
  connectionId: string,
  plan: TopologyPlan,
  mode: DeclareMode,
): Promise<TopologyProblem[]> {
  const temporary = new Map(
    plan.queues
      .filter(({ role }) => role === 'temporary')
      .map((queue) => [queue.name, nameOnConnection(queue, connectionId)]),
  );
  const ensure = (subject: PlannedExchange | PlannedQueue, check: Step[1], declare: Step[1]): Step => [
    subject,
    async (channel) => {
      if (!subject.declare || mode !== 'declare') await check(channel);
      if (subject.declare && mode !== 'check') await declare(channel);
    },
  ];

  const objects = plan.exchanges.map((exchange) =>
    ensure(
      exchange,
      (channel) => channel.checkExchange(exchange.name),
      (channel) => channel.declareExchange(exchange),
    ),
  );
  for (const queue of plan.queues) {
    // A temporary queue belongs to its connection, so there is nothing to check or compare.
    if (queue.role === 'temporary' && mode !== 'declare') continue;
    const name = nameOnConnection(queue, connectionId);
    objects.push(
      ensure(
        queue,
        (channel) => channel.checkQueue(name),
        (channel) => channel.declareQueue({ ...queue, name }),
      ),
    );
  }
  if (mode !== 'declare') return runPhases(connection, [objects]);

  const bindings = plan.bindings.map((binding): Step => {
    const destination =
      (binding.destinationType === 'queue' && temporary.get(binding.destination)) || binding.destination;
    return [binding, (channel) => channel.bind({ ...binding, destination })];
  });
  const removals = plan.unbind.map((binding): Step => [binding, (channel) => channel.unbind(binding)]);

  // Removals come last, so that a binding which replaces another leaves no gap.
  return runPhases(connection, [objects, bindings, removals]);
}

async function runPhases(connection: Connection, phases: readonly Step[][]): Promise<TopologyProblem[]> {
  const spare: Channel[] = [];
  const problems: TopologyProblem[] = [];
  try {
    for (const steps of phases) problems.push(...(await run(connection, spare, steps)));
    return problems;
  } finally {
    for (const channel of spare) void channel.close();
  }
}

/** Takes its channels from `spare` before it opens any, and leaves there those that are still open. */
async function run(connection: Connection, spare: Channel[], steps: readonly Step[]): Promise<TopologyProblem[]> {
  const problems: (TopologyProblem | undefined)[] = [];
  const remaining = steps.entries();
  const work = async (): Promise<void> => {
    let channel: Channel | undefined;
    for (const [index, [subject, step]] of remaining) {
      channel ??= spare.pop() ?? (await connection.openChannel({}));
      try {
        await step(channel);
      } catch (error) {
        if (!isObjection(error) && !(error instanceof TypeError)) throw error;
        problems[index] = explain(subject, error);
        channel = undefined;
      }
    }
    if (channel) spare.push(channel);
  };
  const workers = Math.min(CHANNELS, Math.ceil(steps.length / STEPS_PER_CHANNEL));
  const failure = (await Promise.allSettled(Array.from({ length: workers }, work))).find(
    ({ status }) => status === 'rejected',
  );
  const found = problems.filter((problem) => problem !== undefined);
  // An objection can close the whole connection, and then says more than the failures that follow it.
  if (failure && found.length === 0) throw (failure as PromiseRejectedResult).reason;
  return found;
}

function explain(planned: Subject, cause: BrokerError | TypeError): TopologyProblem {
  const subject = 'source' in planned ? 'binding' : 'role' in planned ? 'queue' : 'exchange';
  const name = 'source' in planned ? `${planned.source} → ${planned.destination}` : planned.name;
  const problem = (kind: TopologyProblem['kind'], text: string): TopologyProblem => ({
    kind,
    subject,
    name,
    error: new TopologyError(`The ${subject} '${name}' ${text}`, { cause }),
  });

  const [, argument, wanted, current] = INEQUIVALENT.exec(cause.message) ?? [];
  if (argument && !('source' in planned)) {
    return problem(
      'conflict',
      `exists with other settings: ${argument} is ${current} on the broker, but the app declares ${wanted}. Nothing was deleted. ${adoption(planned)}`,
    );
  }
  const code = 'replyCode' in cause ? cause.replyCode : undefined;
  if (code === ReplyCode.notFound) {
    return problem(
      'missing',
      `is not available (${cause.message}). Create it on the broker, or let Warren declare it by leaving out declare: false.`,
    );
  }
  if (code === ReplyCode.accessRefused) {
    return problem(
      'refused',
      `is not permitted (${cause.message}). Grant the account that permission, or create the topology beforehand and set declare: false.`,
    );
  }
  return problem('refused', `was refused (${cause.message}). Correct its definition.`);
}

function adoption(planned: PlannedExchange | PlannedQueue): string {
  if (!('role' in planned)) return `To use it as it is, write ${planned.type}('${planned.name}', { declare: false }).`;
  return planned.role === 'work'
    ? `To use it as it is, write queue('${planned.name}', { declare: false }); if other programs declare it too, { shared: true, type }.`
    : `Warren needs this name for '${planned.owner}'. Empty and delete that queue, or rename '${planned.owner}' with the queues option.`;
}
