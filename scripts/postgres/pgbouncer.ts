import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { NotInstalledError } from '../broker/errors.js';
import { freePort, LOOPBACK } from '../broker/ports.js';
import { which } from '../broker/programs.js';
import { waitFor } from '../broker/wait.js';
import { serverScratch, startUnprivileged } from './account.js';
import { answers } from './databases.js';

/** Not on most users' PATH. */
const DEBIAN = '/usr/sbin/pgbouncer';

/** A throwaway PgBouncer on loopback. It never outlives this process, and does not keep it alive. */
export interface PgBouncer {
  /** The URL that it was started for, with PgBouncer's address. The server's other databases are reachable too. */
  url: string;
  /** Ends PgBouncer and removes its files. Idempotent. */
  dispose(): Promise<void>;
}

/** How a PgBouncer differs from the default. */
export interface PgBouncerOptions {
  /** Connections to the server, for each database. Defaults to 20. */
  poolSize?: number;
}

/**
 * Starts PgBouncer in transaction mode, in front of the server at `serverUrl`.
 *
 * @throws NotInstalledError if PgBouncer is not installed. conda-forge has no package of it.
 */
export async function startPgBouncer(serverUrl: string, { poolSize = 20 }: PgBouncerOptions = {}): Promise<PgBouncer> {
  const program = which('pgbouncer') ?? (existsSync(DEBIAN) ? DEBIAN : undefined);
  if (!program) {
    throw new NotInstalledError(
      'PgBouncer is not installed. Run `sudo apt-get install pgbouncer`, or `brew install pgbouncer`.',
    );
  }
  const url = new URL(serverUrl);
  const port = await freePort();
  const scratch = serverScratch('pgbouncer');
  const quoted = (text: string): string => `"${decodeURIComponent(text).replaceAll('"', '""')}"`;
  writeFileSync(join(scratch.path, 'users.txt'), `${quoted(url.username)} ${quoted(url.password)}\n`);
  const settings = [
    '[databases]',
    `* = host=${url.hostname} port=${url.port || 5432}`,
    '[pgbouncer]',
    `listen_addr = ${LOOPBACK}`,
    `listen_port = ${port}`,
    'unix_socket_dir =',
    `auth_type = ${url.password ? 'scram-sha-256' : 'trust'}`,
    'auth_file = users.txt',
    'pool_mode = transaction',
    `default_pool_size = ${poolSize}`,
    'max_client_conn = 500',
    // Otherwise an idle client gets the same server connection each time, which hides reliance on session state.
    'server_round_robin = 1',
  ];
  writeFileSync(join(scratch.path, 'pgbouncer.ini'), `${settings.join('\n')}\n`);
  url.host = `${LOOPBACK}:${port}`;

  try {
    const daemon = startUnprivileged(scratch, 'pgbouncer', program, ['pgbouncer.ini']);
    const settled = await waitFor(async () => !daemon.running || (await answers(url.href)), 30_000);
    if (!settled || !daemon.running) throw new Error(`PgBouncer did not start:\n${daemon.output.slice(-2000)}`);
    return { url: url.href, dispose: () => scratch.dispose() };
  } catch (error) {
    await scratch.dispose();
    throw error;
  }
}
