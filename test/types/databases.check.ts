// The libraries' own types against the adapters, which import none of them.
import type { PGlite, Transaction } from '@electric-sql/pglite';
import { drizzle } from 'drizzle-orm/node-postgres';
import { pgTable, text } from 'drizzle-orm/pg-core';
import { type Publisher, WarrenModule } from 'nestjs-warren';
import { fromDrizzle, fromPg, fromPGlite, fromPrisma, fromTypeOrm } from 'nestjs-warren/postgres';
import type { Client, Pool, PoolClient } from 'pg';
import type { DataSource } from 'typeorm';
import type { PrismaClient } from './dist/prisma/index.js';

declare const pool: Pool;
declare const client: Client;
declare const poolClient: PoolClient;
declare const source: DataSource;
declare const prisma: PrismaClient;
declare const pglite: PGlite;
declare const pgliteTransaction: Transaction;
declare const publisher: Publisher;
const db = drizzle(pool, { schema: { orders: pgTable('orders', { id: text() }) } });

for (const database of [
  fromPg(pool),
  fromTypeOrm(source),
  fromPrisma(prisma),
  fromPrisma(prisma.$extends({})),
  fromDrizzle(db),
  fromDrizzle(drizzle(pool)),
  fromPGlite(pglite),
]) {
  WarrenModule.forRoot({ database });
}

await publisher.send('orders', {}, { transaction: poolClient });
await source.transaction((transaction) => publisher.send('orders', {}, { transaction }));
await prisma.$transaction((transaction) => publisher.send('orders', {}, { transaction }));
await db.transaction((transaction) => publisher.send('orders', {}, { transaction }));
await pglite.transaction((transaction) => publisher.send('orders', {}, { transaction }));

// @ts-expect-error: a client cannot run transactions side by side
fromPg(client);
// @ts-expect-error: nor can one from a pool
fromPg(poolClient);
// @ts-expect-error: a manager is not a data source
fromTypeOrm(source.manager);
// @ts-expect-error: a transaction is not a client
await prisma.$transaction(async (transaction) => fromPrisma(transaction));
// @ts-expect-error: a transaction is not a database
fromPGlite(pgliteTransaction);
// @ts-expect-error: the adapter of another library
fromDrizzle(pool);
// @ts-expect-error: a pool needs its adapter
WarrenModule.forRoot({ database: pool });
// @ts-expect-error: the generated client has types, and so is not `any`
fromPg(prisma);
