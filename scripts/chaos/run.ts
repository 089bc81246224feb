import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'amqplib';
import type { Fault, Stage } from './faults.js';
import type { Entry, Ledger } from './ledger.js';
import { BILLING, BOOKS, JOBS, MAIL, type Order } from './pipeline.js';

/** When the journal has not grown for this many milliseconds, nothing more is expected. */
const PATIENCE = 45_000;

/** Sends one wave of orders for each fault, then waits until every order has reached an end or nothing moves. */
export async function run(
  stage: Stage,
  faults: Fault[],
  orders: number,
  ledger: Ledger,
  record: (entry: Entry, id: number) => void,
  say: (line: string) => void,
): Promise<void> {
  const { cluster, fleet } = stage;
  await fleet.start();
  await Promise.all(cluster.nodes.map((node) => node.saveQueueRegister()));

  const boundary = (wave: number): number => Math.round((orders * wave) / faults.length);
  for (const [wave, fault] of faults.entries()) {
    const [from, to] = [boundary(wave), boundary(wave + 1)];
    fleet.release({ from, to });
    if (!(await progress(ledger, 5, () => ledger.totals.confirmed >= from + (to - from) * fault.after))) {
      throw new Error(`Nothing has moved for ${PATIENCE / 1000} s, with every fault repaired.`);
    }
    say(`${fault.title} (${ledger.totals.confirmed} confirmed, ${ledger.totals.handled} handled)`);
    await fault.strikeAndRepair(stage);
  }

  say('Waiting for the rest');
  // Dead letters are read only now, so they too have had to survive the faults.
  const connection = (await connect(cluster.urls[0]!)).on('error', () => {});
  const channel = await connection.createChannel();
  for (const queue of [BILLING, MAIL, BOOKS, JOBS]) {
    await channel.consume(
      `${queue}.dlq`,
      (letter) => letter && record('dead', (JSON.parse(letter.content.toString()) as Order).id),
      { noAck: true },
    );
  }
  await progress(ledger, 500, () => ledger.totals.confirmed === orders && ledger.balance().lost.length === 0);
  await connection.close();
}

/** Waits for `done` as long as the journal grows. Resolves with whether it came to hold. */
async function progress(ledger: Ledger, interval: number, done: () => boolean): Promise<boolean> {
  for (let seen = -1, lastGrowth = 0; ; await sleep(interval)) {
    const entries = ledger.catchUp();
    if (done()) return true;
    if (entries > seen) [seen, lastGrowth] = [entries, performance.now()];
    else if (performance.now() - lastGrowth > PATIENCE) return false;
  }
}
