// Moves messages through a cluster while breaking it, and accounts for each. docs/guarantees.md describes the run.
import { writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { exitWith } from '../broker/exit.js';
import { startCluster, startRelay } from '../broker/index.js';
import { Scratch } from '../broker/scratch.js';
import { readArguments, wholeNumber } from '../common/arguments.js';
import { BuiltCopy } from '../common/built-copy.js';
import { drawFaults } from './faults.js';
import { Fleet } from './fleet.js';
import { Ledger, openJournal } from './ledger.js';
import { run } from './run.js';

const USAGE = `Usage: npm run chaos -- [--seed N] [--messages N] [--ack-early]

  --seed       Chooses the order, targets and moments of the faults. Default 1.
  --messages   How many orders are published. Default 200000.
  --ack-early  Makes the workers ack before their publishes are confirmed, to show that a loss is noticed.`;
const LONGEST_RUN_MINUTES = 15;
// A retry queue whose hand-over met a dying node tries again after this long. RabbitMQ's default is three minutes.
const BROKER_SETTINGS =
  '[{rabbit, [{dead_letter_worker_publisher_confirm_timeout, 5000}, {channel_tick_interval, 1000}]}].';
// The hanging job is noticed only after the ack timeout, which is 30 minutes by default.
const ACK_TIMEOUT = 15_000;

const { values } = readArguments(USAGE, {
  options: {
    seed: { type: 'string', default: '1' },
    messages: { type: 'string', default: '200000' },
    'ack-early': { type: 'boolean', default: false },
  },
});
const seed = wholeNumber('seed', values.seed, 0, Number.MAX_SAFE_INTEGER);
const orders = wholeNumber('messages', values.messages, 2000, 2_000_000);
const say = (line: string): void => console.log(`${(performance.now() / 1000).toFixed(1).padStart(6)} s  ${line}`);

say(`Seed ${seed}, ${orders} messages. Starting three nodes`);
const logs = new Scratch(join(tmpdir(), 'warren-chaos-'));
const journal = join(logs.path, 'journal');
const ledger = new Ledger(journal, orders);
const copy = new BuiltCopy('scripts/chaos');
const cluster = await startCluster({
  advancedConfig: BROKER_SETTINGS,
  config: { consumer_timeout: ACK_TIMEOUT },
}).catch(exitWith);
const relays = await Promise.all(cluster.urls.map(startRelay));
const urls = relays.map(({ url }) => url);
const fleet = new Fleet(copy, { urls, journal, orders, ackEarly: values['ack-early'] }, logs.path);

const problem = await Promise.race([
  run({ cluster, relays, fleet }, drawFaults(seed), orders, ledger, openJournal(journal), say),
  fleet.crashed,
  sleep(LONGEST_RUN_MINUTES * 60_000, `The run took over ${LONGEST_RUN_MINUTES} minutes.`),
]).catch((error: Error) => error.message);

const { lost, ...balance } = ledger.balance();
say(`Finished on RabbitMQ ${cluster.nodes[0].version}\n`);
for (const [label, count] of Object.entries({
  Confirmed: balance.confirmed,
  'Rejected, and sent again': balance.rejected,
  Handled: balance.handled,
  'Dead-lettered': balance.deadLettered,
  '  of those, healthy': balance.healthyDeadLettered,
  'Gaps in the order of a key': balance.gaps,
  Duplicated: balance.duplicated,
  'Lost or stuck': lost.length,
  'Unsettled promises': balance.unsettled,
})) {
  console.log(`${label.padEnd(28)}${String(count).padStart(8)}`);
}

const harmed = lost.length + balance.unsettled + balance.healthyDeadLettered + balance.gaps;
const failed = Boolean(problem) || harmed > 0 || balance.confirmed < orders;
if (failed) {
  if (problem) console.log(`\n${problem}`);
  if (lost.length > 0) console.log(`\nThe first of those orders: ${lost.slice(0, 10).join(', ')}`);
  // Tells a message that is gone from one that is stuck.
  const depths = cluster.nodes[0].ctl(
    'list_queues',
    '--timeout',
    '20',
    'name',
    'messages',
    'messages_unacknowledged',
    'consumers',
  );
  console.log(`\n${await depths.catch((error: Error) => error.message)}`);
  for (const node of cluster.nodes) writeFileSync(join(logs.path, `${node.name}.log`), node.log);
  await logs.keep();
  console.log(`FAILED. The logs are in ${logs.path}`);
}
fleet.dispose();
await cluster.dispose();
process.exit(failed ? 1 : 0);
