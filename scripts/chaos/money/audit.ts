import type { Cluster } from '../../broker/index.js';
import { sql } from '../../postgres/index.js';
import { ACCOUNTS, OPENING_BALANCE, transferOf } from './bank.js';

/** One service's bookings. */
interface Bookings {
  once: number;
  repeated: number;
  /** Bookings of transfers that were rolled back. */
  phantom: number;
}

/** What the database holds. */
export interface Books {
  debits: Bookings;
  credits: Bookings;
  wrongBalances: number;
  /** The sum of all balances, less what it was at the start. */
  surplus: number;
}

/** Compares the tables with what the transfers must have done. */
export async function audit(url: string, transfers: number): Promise<Books> {
  const expected = new Array<number>(ACCOUNTS).fill(OPENING_BALANCE);
  for (let id = 0; id < transfers; id++) {
    const { from, to, amount } = transferOf(id);
    expected[from]! -= amount;
    expected[to]! += amount;
  }
  const accounts = await sql<{ id: number; balance: number }>(url, 'SELECT id, balance::float8 FROM accounts');
  return {
    debits: await bookingsIn(url, 'debits'),
    credits: await bookingsIn(url, 'credits'),
    wrongBalances: accounts.filter(({ id, balance }) => balance !== expected[id]).length,
    surplus: accounts.reduce((sum, { balance }) => sum + balance - OPENING_BALANCE, 0),
  };
}

async function bookingsIn(url: string, table: string): Promise<Bookings> {
  const [row] = await sql<Bookings>(
    url,
    `SELECT count(*) FILTER (WHERE transfer >= 0 AND times = 1)::int AS once,
      count(*) FILTER (WHERE transfer >= 0 AND times > 1)::int AS repeated,
      count(*) FILTER (WHERE transfer < 0)::int AS phantom
    FROM (SELECT transfer, count(*) AS times FROM ${table} GROUP BY 1) AS booked`,
  );
  return row!;
}

/** The outbox's rows, in any state. */
export async function rowsInOutbox(url: string): Promise<number> {
  return (await sql<{ count: number }>(url, 'SELECT count(*)::int FROM warren.outbox'))[0]!.count;
}

/** The messages in dead-letter queues, and those in any other queue, acked by nobody. */
export async function messagesInQueues(cluster: Cluster): Promise<{ dead: number; waiting: number }> {
  const listing = await cluster.nodes[0].ctl(
    'list_queues',
    '--timeout',
    '20',
    '--formatter',
    'json',
    'name',
    'messages',
  );
  const counts = { dead: 0, waiting: 0 };
  for (const { name, messages } of JSON.parse(listing) as { name: string; messages: unknown }[]) {
    // A queue that gives no count is not known to be empty.
    counts[name.endsWith('.dlq') ? 'dead' : 'waiting'] += typeof messages === 'number' ? messages : NaN;
  }
  return counts;
}
