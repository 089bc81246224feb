import type { Database, Row } from '../../features/transactions/database.js';
import { adapt, hasMethod } from './adapt.js';
import { surviveOutages } from './pool-errors.js';

/** What Warren uses of a Drizzle database. */
export interface DrizzleDatabase {
  /** Runs a transaction. */
  transaction<Result>(work: (transaction: unknown) => Promise<Result>): Promise<Result>;
  /** Runs a statement. */
  execute(statement: string): PromiseLike<unknown>;
  /** The driver's pool. */
  readonly $client?: unknown;
}

/** Uses a Drizzle database for PostgreSQL. Its transaction object is what `db.transaction` passes to its callback. */
export function fromDrizzle(db: DrizzleDatabase): Database {
  const fits = hasMethod(db, 'execute') && hasMethod(db, 'transaction') && !hasMethod(db, 'rollback');
  return adapt<unknown>(db, fits, 'fromDrizzle needs the database that drizzle() returns', () => ({
    poolSize: surviveOutages(db.$client),
    client: db,
    transaction: (work) => db.transaction(work),
    async query(statement, transaction = db) {
      // Drizzle returns its driver's result: a list of rows from postgres.js, and an object from the others.
      const result = (await (transaction as DrizzleDatabase).execute(statement)) as Row[] | { rows: Row[] };
      return Array.isArray(result) ? result : result.rows;
    },
    isTransaction: (value) => hasMethod(value, 'execute') && hasMethod(value, 'rollback'),
  }));
}
