export { createDatabase, dropDatabase, sql } from './databases.js';
export { PostgresUnavailableError } from './installation.js';
export { type PgBouncer, type PgBouncerOptions, startPgBouncer } from './pgbouncer.js';
export { type Postgres, providePostgres } from './provide.js';
export { type PostgresOptions, PostgresServer, startPostgres } from './server.js';
