// An adapter that uses only the public interface. PGlite stands for a library that Warren has no adapter for.
import type { PGlite, Transaction } from '@electric-sql/pglite';
import type { Database, Row } from 'nestjs-warren/postgres';

export function fromMyLibrary(db: PGlite): Database<Transaction> {
  return {
    transaction: (work) => db.transaction(work),
    query: async (statement, transaction) => (await (transaction ?? db).query<Row>(statement)).rows,
    isTransaction: (value) => value instanceof Object && 'rollback' in value,
    poolSize: 1,
  };
}
