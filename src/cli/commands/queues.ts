import { TopologyError } from '../../core/errors.js';
import { queueFailure } from '../../core/topology/problems.js';
import type { PlannedQueue } from '../../core/topology/declarations.js';
import { hasReplyCode, isChannelError, ReplyCode } from '../../core/transport/broker-error.js';
import type { QueueStats } from '../../core/transport/wire.js';
import { sleep } from '../../core/util/async.js';
import type { Warren } from '../../runtime/warren.js';
import { connect } from '../broker.js';
import { endedByUser, interruption } from '../exit.js';
import { json, prettyJson, print, remark, table } from '../output.js';
import { type AppConnection, type AppFlags, readApp } from '../read-app.js';

interface Flags extends AppFlags {
  readonly watch?: boolean;
  readonly interval?: number;
}

/** A count is `null` where the broker has no such queue. */
interface Row {
  readonly connection: string;
  readonly queue: string;
  readonly messages: number | null;
  readonly consumers: number | null;
  readonly retrying: number | null;
  readonly deadLetters: number | null;
}

const CLEAR_SCREEN = '\x1b[H\x1b[J';

/** `warren queues`. */
export async function queuesCommand(file: string, flags: Flags): Promise<void> {
  const app = await readApp(file, flags);
  const brokers: Warren[] = [];
  const look = async (): Promise<Row[]> =>
    (await Promise.all(app.map((connection, index) => rowsOf(connection, brokers[index]!)))).flat();
  try {
    for (const { settings } of app) brokers.push(await connect(settings));
    if (flags.watch) return await watch(look, flags);
    const rows = await look();
    await print(flags.json ? prettyJson(rows) : tableOf(rows));
  } finally {
    await Promise.all(brokers.map((broker) => broker.close()));
  }
}

async function watch(look: () => Promise<Row[]>, flags: Flags): Promise<void> {
  const signal = interruption();
  while (!signal.aborted) {
    try {
      const rows = await look();
      if (process.stdout.isTTY && !flags.json) process.stdout.write(CLEAR_SCREEN);
      await print(flags.json ? [json(rows)] : [new Date().toISOString(), ...tableOf(rows), ''], signal);
    } catch (error) {
      // A watch outlives a queue's loss of its leader, but not a refusal.
      if (!(error instanceof TopologyError) || isChannelError(error.cause)) throw error;
      remark(error.message);
    }
    await sleep(flags.interval ?? 2000, signal);
  }
  endedByUser();
}

async function rowsOf({ settings, config: { plan } }: AppConnection, broker: Warren): Promise<Row[]> {
  const rows: Row[] = [];
  for (const { name } of plan.queues.filter(({ role }) => role === 'work')) {
    const sum = async (wanted: PlannedQueue['role']): Promise<number | null> => {
      const queues = plan.queues.filter(({ role, owner }) => role === wanted && owner === name);
      const found = (await Promise.all(queues.map((queue) => statsOf(broker, queue.name)))).filter((one) => !!one);
      return found.length > 0 ? found.reduce((total, { messages }) => total + messages, 0) : null;
    };
    const [own, retrying, deadLetters] = await Promise.all([statsOf(broker, name), sum('retry'), sum('dead-letter')]);
    const { messages = null, consumers = null } = own ?? {};
    rows.push({ connection: settings.name, queue: name, messages, consumers, retrying, deadLetters });
  }
  return rows;
}

async function statsOf({ connector, topology }: Warren, queue: string): Promise<QueueStats | undefined> {
  for (;;) {
    const session = await connector.connected();
    try {
      return await topology.stats(session, queue);
    } catch (cause) {
      if (hasReplyCode(cause, ReplyCode.notFound)) return undefined;
      // A watch outlives a restart of the broker.
      if (!session.ended.aborted) throw queueFailure(queue, cause);
    }
  }
}

function tableOf(rows: readonly Row[]): string[] {
  const from = rows.some(({ connection }) => connection !== rows[0]!.connection) ? 0 : 1;
  return table(
    ['CONNECTION', 'QUEUE', 'READY', 'CONSUMERS', 'RETRYING', 'DEAD'].slice(from),
    rows.map(({ connection, queue, messages, consumers, retrying, deadLetters }) =>
      [connection, queue, messages ?? 'missing', consumers ?? '-', retrying ?? '-', deadLetters ?? '-'].slice(from),
    ),
  );
}
