import { performance } from 'node:perf_hooks';
import { Condition, sleep } from '../../../core/util/async.js';
import { inCleanContext } from '../../../core/util/clean-context.js';
import { integer } from '../literals.js';
import type { Sql } from '../sql.js';

/** The longest time between two looks, in milliseconds. */
const LONGEST_PAUSE = 20;
/** A transaction that stays open for longer is left to the survey. */
const LONGEST_WATCH = 30_000;

/**
 * Notices the end of transactions that the app commits itself. It polls, and only while such a transaction is open,
 * because `NOTIFY` would serialise all commits and `LISTEN` does not work behind PgBouncer.
 */
export class CommitWatch {
  /** When each transaction last published, by its id. */
  private readonly open = new Map<string, number>();
  private isWatching = false;
  private readonly quiet = new Condition(() => this.isIdle);

  constructor(
    private readonly sql: Sql,
    private readonly closing: AbortSignal,
    private readonly ended: () => void,
  ) {}

  get isIdle(): boolean {
    return !this.isWatching;
  }

  idle(): Promise<void> {
    return this.quiet.wait();
  }

  watch(xid: string): void {
    this.open.set(xid, performance.now());
    // In the caller's async context, a library could run the query in the very transaction that it asks about.
    if (!this.isWatching) void inCleanContext(() => this.poll(), undefined);
  }

  private async poll(): Promise<void> {
    const { open, closing } = this;
    this.isWatching = true;
    for (let pause = 1; open.size > 0; pause = Math.min(pause * 1.5, LONGEST_PAUSE)) {
      await sleep(pause, closing);
      const asked = [...open.keys()];
      const running = closing.aborted ? [] : await this.stillRunning(asked);
      const now = performance.now();
      for (const xid of asked) if (!running.includes(xid) || now - open.get(xid)! > LONGEST_WATCH) open.delete(xid);
      if (running.length < asked.length) this.ended();
    }
    this.isWatching = false;
    this.quiet.check();
  }

  /** A transaction counts as running until a new snapshot sees its rows. After a failure, none does. */
  private stillRunning(xids: readonly string[]): Promise<string[]> {
    const query = `SELECT xid::text FROM unnest(ARRAY[${xids.map(integer).join()}]::bigint[]) AS xid WHERE NOT txid_visible_in_snapshot(xid, txid_current_snapshot())`;
    return this.sql.query(query).then(
      (rows) => rows.map(({ xid }) => xid!),
      () => [],
    );
  }
}
