import { randomBytes } from 'node:crypto';
import pg from 'pg';

/** Runs a statement on a connection of its own, and resolves to its rows. */
export async function sql<Row = Record<string, unknown>>(
  url: string,
  text: string,
  values?: unknown[],
): Promise<Row[]> {
  const client = new pg.Client({ connectionString: url, connectionTimeoutMillis: 20_000 });
  // The call in progress rejects with the error too.
  client.on('error', () => {});
  try {
    await client.connect();
    return (await client.query(text, values)).rows as Row[];
  } finally {
    await client.end();
  }
}

/** Creates an empty database on the server at `serverUrl`, and resolves to its URL. */
export async function createDatabase(
  serverUrl: string,
  name = `warren_${randomBytes(6).toString('hex')}`,
): Promise<string> {
  await sql(serverUrl, `CREATE DATABASE ${pg.escapeIdentifier(name)}`);
  const url = new URL(serverUrl);
  url.pathname = `/${encodeURIComponent(name)}`;
  return url.href;
}

/** Drops a database that `createDatabase` made, and ends its sessions. */
export async function dropDatabase(serverUrl: string, url: string): Promise<void> {
  const name = decodeURIComponent(new URL(url).pathname.slice(1));
  await sql(serverUrl, `DROP DATABASE IF EXISTS ${pg.escapeIdentifier(name)} WITH (FORCE)`);
}

/** Whether the server at `url` runs statements. */
export function answers(url: string): Promise<boolean> {
  return sql(url, 'SELECT 1').then(Boolean, () => false);
}
