export { type DrizzleDatabase, fromDrizzle } from '../adapters/postgres/drizzle.js';
export { fromPg, type PgPool } from '../adapters/postgres/pg.js';
export { fromPGlite, type PGliteDatabase } from '../adapters/postgres/pglite.js';
export { fromPrisma, type PrismaDatabase } from '../adapters/postgres/prisma.js';
export { fromTypeOrm, type TypeOrmDataSource } from '../adapters/postgres/typeorm.js';
export type { Database, Row } from '../features/transactions/database.js';
