import { createRequire } from 'node:module';
import pg from 'pg';
import {
  type Database,
  fromDrizzle,
  fromPg,
  fromPGlite,
  fromPrisma,
  fromTypeOrm,
} from '../../../dist/esm/postgres/index.js';
import { BOOK, POOL_SIZE, type Service, type TransactionSetup } from './trial.js';

/** A database library under Warren. Each sends the same statement, so that the figures compare adapters and not ORMs. */
interface Library {
  database: Database;
  query: Service['query'];
  book(transaction: never, id: number): Promise<unknown>;
  pool?: pg.Pool;
}

type Queries = { query(statement: string, values: unknown[]): Promise<unknown> };
type PrismaTransaction = { $executeRawUnsafe(statement: string, ...values: unknown[]): Promise<unknown> };

const book = (transaction: Queries, id: number): Promise<unknown> => transaction.query(BOOK, [id]);

export const ADAPTERS: Record<NonNullable<TransactionSetup['adapter']>, (url: string) => Promise<Library>> = {
  async pg(connectionString) {
    const pool = new pg.Pool({ connectionString, max: POOL_SIZE });
    return { database: fromPg(pool), query: async (statement) => (await pool.query(statement)).rows, book, pool };
  },

  async typeorm(url) {
    const { DataSource } = await import('typeorm');
    const source = await new DataSource({ type: 'postgres', driver: pg, url, poolSize: POOL_SIZE }).initialize();
    return { database: fromTypeOrm(source), query: (statement) => source.query(statement), book };
  },

  async prisma(connectionString) {
    const { PrismaPg } = await import('@prisma/adapter-pg');
    const { PrismaClient } = createRequire(import.meta.url)('../prisma');
    const client = new PrismaClient({ adapter: new PrismaPg({ connectionString, max: POOL_SIZE }) });
    return {
      database: fromPrisma(client),
      query: (statement) => client.$queryRawUnsafe(statement),
      book: (transaction: PrismaTransaction, id) => transaction.$executeRawUnsafe(BOOK, id),
    };
  },

  async drizzle(connectionString) {
    const [{ sql }, { drizzle }] = await Promise.all([import('drizzle-orm'), import('drizzle-orm/node-postgres')]);
    const db = drizzle({ connection: { connectionString, max: POOL_SIZE } });
    return {
      database: fromDrizzle(db),
      query: async (statement) => (await db.execute(statement)).rows,
      book: async (transaction: typeof db, id) =>
        transaction.execute(sql`UPDATE orders SET booked = booked + 1 WHERE id = ${id}`),
    };
  },

  async pglite() {
    const db = await (await import('@electric-sql/pglite')).PGlite.create();
    return {
      database: fromPGlite(db),
      query: async (statement) => (await db.query<Record<string, unknown>>(statement)).rows,
      book,
    };
  },
};
