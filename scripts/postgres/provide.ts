import { type PostgresServer, startPostgres } from './server.js';

/** A PostgreSQL to work with. */
export interface Postgres {
  url: string;
  /** Undefined for the user's own server. */
  server?: PostgresServer;
  /** Removes the server, if one was started. The user's own server is left alone. */
  dispose(): Promise<void>;
}

/**
 * The server at `DATABASE_URL` if that is set, else a throwaway one.
 *
 * @throws PostgresUnavailableError if a server is needed, and PostgreSQL is not installed and cannot be.
 */
export async function providePostgres(): Promise<Postgres> {
  const url = process.env.DATABASE_URL?.trim();
  if (url) return { url, dispose: async () => {} };
  const server = await startPostgres();
  return { url: server.url, server, dispose: () => server.dispose() };
}
