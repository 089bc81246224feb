// The set-up for each library. Each expects the app's client from a global module.
import type { NodePgDatabase } from 'drizzle-orm/node-postgres';
import { WarrenModule } from 'nestjs-warren';
import { fromDrizzle, fromPg, fromPrisma, fromTypeOrm, type PrismaDatabase } from 'nestjs-warren/postgres';
import { Pool } from 'pg';
import { DataSource } from 'typeorm';

export const withPg = WarrenModule.forRootAsync({
  inject: [Pool],
  useFactory: (pool: Pool) => ({ database: fromPg(pool) }),
});

export const withTypeOrm = WarrenModule.forRootAsync({
  inject: [DataSource],
  useFactory: (source: DataSource) => ({ database: fromTypeOrm(source) }),
});

export const withPrisma = WarrenModule.forRootAsync({
  inject: ['PRISMA'],
  useFactory: (prisma: PrismaDatabase) => ({ database: fromPrisma(prisma) }),
});

export const withDrizzle = WarrenModule.forRootAsync({
  inject: ['DRIZZLE'],
  useFactory: (db: NodePgDatabase) => ({ database: fromDrizzle(db) }),
});
