import { ConnectionError, TopologyError } from '../../core/errors.js';
import { applyPlan } from '../../core/topology/declare.js';
import type { TopologyProblem } from '../../core/topology/problems.js';
import { messageOf } from '../../core/util/text.js';
import { connect } from '../broker.js';
import { counted, prettyJson, print, table } from '../output.js';
import type { AppConnection } from '../read-app.js';

interface Finding extends Omit<TopologyProblem, 'error'> {
  readonly connection: string;
  /** The app would not start. */
  readonly fatal: boolean;
  readonly message: string;
}

const BINDINGS = 'Bindings are not compared: AMQP cannot list them.';

/** Compares an app with its brokers, changing nothing. It fails if the app would not start as they are. */
export async function check(app: readonly AppConnection[], asJson = false): Promise<void> {
  const findings: Finding[] = [];
  for (const connection of app) findings.push(...(await compare(connection)));
  const fatal = findings.filter((finding) => finding.fatal).length;

  const rows = findings.map(({ kind, subject, name, message }) => [kind, subject, name, message]);
  if (asJson) await print(prettyJson({ ok: fatal === 0, problems: findings }));
  else if (rows.length > 0) await print([...table(['STATE', 'KIND', 'NAME', 'DETAIL'], rows), '', BINDINGS]);
  else await print([`Every exchange and queue is on the broker. ${BINDINGS}`]);
  if (fatal > 0) throw new TopologyError(`${counted(fatal, 'problem')} would stop the app from starting.`);
}

async function compare({ settings, config: { plan } }: AppConnection): Promise<Finding[]> {
  const broker = await connect(settings);
  try {
    const session = await broker.connector.connected();
    // An app that declares nothing asks only whether things exist, and its account may be allowed no more.
    const only = <T extends { declare: boolean }>(one: T): T => ({ ...one, declare: one.declare && settings.declare });
    const [exchanges, queues] = [plan.exchanges.map(only), plan.queues.map(only)];
    const problems = await applyPlan(session.control, session.id, { ...plan, exchanges, queues }, 'compare');
    if (session.ended.aborted) {
      throw new ConnectionError(`The connection failed during the check: ${messageOf(session.ended.reason)}`);
    }

    return problems.map(({ error, ...problem }) => {
      const planned = (problem.subject === 'queue' ? queues : exchanges).find(({ name }) => name === problem.name);
      const fatal = problem.kind !== 'missing' || !planned?.declare;
      const message = fatal ? error.message : 'The app declares it when it starts.';
      return { connection: settings.name, ...problem, fatal, message };
    });
  } finally {
    await broker.close();
  }
}
