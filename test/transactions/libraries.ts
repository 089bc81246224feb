import { PGlite } from '@electric-sql/pglite';
import { sql as drizzleSql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { pgTable, text } from 'drizzle-orm/pg-core';
import { type Database, fromDrizzle, fromPg, fromPGlite, fromPrisma, fromTypeOrm } from 'nestjs-warren/postgres';
import pg from 'pg';
import { DataSource, EntitySchema } from 'typeorm';
import { cleanUpLast } from '../support/clean-up.js';
import { prismaClient } from './prisma/client.js';

/** No constraint stops a double booking, so a test sees one. */
export const BOOKINGS = 'CREATE TABLE bookings (seq serial PRIMARY KEY, id text NOT NULL)';

/** A database library, used as an app would use it. */
export interface Client<Tx extends object = object> {
  readonly database: Database;
  /** The pool, data source or client: what a user might mistake for a transaction. */
  readonly root: object;
  transaction<T>(work: (tx: Tx) => Promise<T>): Promise<T>;
  /** Adds a row to `bookings` through the library's own API. */
  book(tx: Tx, id: string): Promise<unknown>;
  query<Row = Record<string, unknown>>(tx: Tx, statement: string): Promise<Row[]>;
}

/** Opens a client that is closed after the file. */
export type Library = (url: string, poolSize?: number) => Promise<Client>;

function poolFor(url: string, max = 10): pg.Pool {
  // pg's manual asks for this listener: without it, an idle connection that breaks ends the process.
  const pool = new pg.Pool({ connectionString: url, max }).on('error', () => {});
  cleanUpLast(() => pool.end());
  return pool;
}

export const withPg: Library = async (url, poolSize) => {
  const pool = poolFor(url, poolSize);
  const client: Client<pg.PoolClient> = {
    database: fromPg(pool),
    root: pool,
    async transaction(work) {
      const connection = await pool.connect();
      try {
        await connection.query('BEGIN');
        const result = await work(connection);
        await connection.query('COMMIT');
        return result;
      } catch (error) {
        await connection.query('ROLLBACK');
        throw error;
      } finally {
        connection.release();
      }
    },
    book: (tx, id) => tx.query('INSERT INTO bookings (id) VALUES ($1)', [id]),
    query: async (tx, statement) => (await tx.query(statement)).rows,
  };
  return client;
};

const Booking = new EntitySchema<{ seq: number; id: string }>({
  name: 'bookings',
  columns: { seq: { type: 'int', primary: true, generated: true }, id: { type: 'text' } },
});

export const withTypeOrm: Library = async (url, poolSize = 10) => {
  const source = await new DataSource({
    type: 'postgres',
    driver: pg,
    url,
    poolSize,
    entities: [Booking],
  }).initialize();
  cleanUpLast(() => source.destroy());
  const client: Client<DataSource['manager']> = {
    database: fromTypeOrm(source),
    root: source,
    transaction: (work) => source.transaction(work),
    book: (tx, id) => tx.save(Booking, { id }),
    query: (tx, statement) => tx.query(statement),
  };
  return client;
};

export const withPrisma: Library = async (url, max = 10) => {
  const prisma = await prismaClient({ connectionString: url, max });
  cleanUpLast(() => prisma.$disconnect());
  const client: Client<typeof prisma> = {
    database: fromPrisma(prisma),
    root: prisma,
    transaction: (work) => prisma.$transaction(work, { maxWait: 30_000, timeout: 30_000 }),
    book: (tx, id) => tx.booking.create({ data: { id } }),
    query: (tx, statement) => tx.$queryRawUnsafe(statement),
  };
  return client;
};

const bookings = pgTable('bookings', { id: text().notNull() });

export const withDrizzle: Library = async (url, poolSize) => {
  const db = drizzle(poolFor(url, poolSize));
  const client: Client<Parameters<Parameters<typeof db.transaction>[0]>[0]> = {
    database: fromDrizzle(db),
    root: db,
    transaction: (work) => db.transaction(work),
    book: async (tx, id) => tx.insert(bookings).values({ id }),
    query: async (tx, statement) => (await tx.execute(drizzleSql.raw(statement))).rows as never,
  };
  return client;
};

/** An embedded database with the `bookings` table. */
export async function withPGlite(): Promise<Client> {
  const db = await PGlite.create();
  cleanUpLast(() => db.close());
  await db.exec(BOOKINGS);
  const client: Client<Parameters<Parameters<typeof db.transaction>[0]>[0]> = {
    database: fromPGlite(db),
    root: db,
    transaction: (work) => db.transaction(work),
    book: (tx, id) => tx.query('INSERT INTO bookings (id) VALUES ($1)', [id]),
    query: async (tx, statement) => (await tx.query(statement)).rows as never,
  };
  return client;
}

/** The libraries that connect to a server. */
export const LIBRARIES: [string, Library][] = [
  ['pg', withPg],
  ['TypeORM', withTypeOrm],
  ['Prisma', withPrisma],
  ['Drizzle', withDrizzle],
];
