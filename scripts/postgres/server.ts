import { join } from 'node:path';
import type { Daemon } from '../broker/daemon.js';
import { freePort, LOOPBACK } from '../broker/ports.js';
import { run } from '../broker/programs.js';
import type { Scratch } from '../broker/scratch.js';
import { waitFor } from '../broker/wait.js';
import { serverScratch, startUnprivileged } from './account.js';
import { answers, createDatabase } from './databases.js';
import { findInstallation, type Installation } from './installation.js';

const BOOT_TIMEOUT = 120_000;

/** Durability is left at PostgreSQL's defaults, so a commit survives `kill()` and costs what it does in production. */
const SETTINGS = {
  listen_addresses: LOOPBACK,
  unix_socket_directories: '',
  max_connections: 300,
  // The default keeps files in /dev/shm, which a killed server would leave behind.
  dynamic_shared_memory_type: 'mmap',
};

/** How a server differs from the default. */
export interface PostgresOptions {
  /** Lines of postgresql.conf. */
  settings?: Record<string, string | number>;
}

/** A throwaway PostgreSQL on loopback that asks for no password. It never outlives this process, nor keeps it alive. */
export class PostgresServer {
  /** Such as `17.6`. */
  readonly version: string;
  /** For the superuser and the database `postgres`. */
  readonly url: string;
  private postmaster?: Daemon;

  constructor(
    private readonly installation: Installation,
    private readonly scratch: Scratch,
    readonly port: number,
    private readonly options: PostgresOptions,
  ) {
    this.version = installation.version;
    this.url = `postgres://postgres@${LOOPBACK}:${port}/postgres`;
  }

  /** The id of the server's main process, while it runs. */
  get pid(): number | undefined {
    return this.postmaster?.running ? this.postmaster.pid : undefined;
  }

  /** The server's log since it was last started. */
  get log(): string {
    return this.postmaster?.output ?? '';
  }

  /** Starts the server, if it is down, on the same port and data. Resolves when it has recovered and runs statements. */
  async start(): Promise<void> {
    if (!this.postmaster?.running) {
      const settings = Object.entries({ ...SETTINGS, ...this.options.settings, port: this.port });
      const args = ['-D', 'data', ...settings.flatMap(([name, value]) => ['-c', `${name}=${value}`])];
      this.postmaster = startUnprivileged(this.scratch, 'postgres', join(this.installation.bin, 'postgres'), args);
    }
    const postmaster = this.postmaster;
    const settled = await waitFor(async () => !postmaster.running || (await answers(this.url)), BOOT_TIMEOUT);
    if (settled && postmaster.running) return;
    await this.kill();
    throw new Error(`PostgreSQL ${this.version} did not start:\n${this.log.slice(-2000)}`);
  }

  /** Ends every session and shuts the server down in good order, keeping its data. */
  async stop(): Promise<void> {
    await this.postmaster?.end('SIGINT');
  }

  /** Ends all the server's processes with SIGKILL, keeping whatever they had written. */
  async kill(): Promise<void> {
    const { pid } = this;
    if (!pid) return;
    // Each of the server's processes leads a group of its own. A stopped postmaster starts no more of them.
    process.kill(pid, 'SIGSTOP');
    const children = (await processes()).filter(({ parent }) => parent === pid).map((child) => child.pid);
    for (const child of children) process.kill(child, 'SIGKILL');
    await this.postmaster?.end('SIGKILL');
    // A new server refuses to start while one of them holds the shared memory.
    await waitFor(async () => (await processes()).every((other) => !children.includes(other.pid)), BOOT_TIMEOUT);
  }

  /** Creates an empty database, by default with a random name, and resolves to its URL. */
  createDatabase(name?: string): Promise<string> {
    return createDatabase(this.url, name);
  }

  /** Ends the server and removes all its files. Idempotent. */
  async dispose(): Promise<void> {
    // SIGQUIT skips the checkpoint but, unlike SIGKILL, frees the shared memory.
    await this.postmaster?.end('SIGQUIT');
    await this.scratch.dispose();
  }
}

/** Running processes, zombies left out. */
async function processes(): Promise<{ pid: number; parent: number }[]> {
  const lines = (await run('ps', ['-A', '-o', 'pid=,ppid=,stat='])).trim().split('\n');
  return lines
    .map((line) => line.trim().split(/\s+/))
    .filter(([, , state]) => !state?.startsWith('Z'))
    .map(([pid, parent]) => ({ pid: Number(pid), parent: Number(parent) }));
}

/**
 * Starts a server of its own, whatever `DATABASE_URL` says.
 *
 * @throws PostgresUnavailableError if PostgreSQL is not installed and cannot be.
 */
export async function startPostgres(options: PostgresOptions = {}): Promise<PostgresServer> {
  const installation = await findInstallation();
  const scratch = serverScratch('postgres');
  try {
    const args = ['-D', 'data', '--username=postgres', '--auth=trust', '--encoding=UTF8', '--locale=C', '--no-sync'];
    const initdb = startUnprivileged(scratch, 'initdb', join(installation.bin, 'initdb'), args);
    if (!(await initdb.finished())) throw new Error(`PostgreSQL could not create its files:\n${initdb.output}`);
    const server = new PostgresServer(installation, scratch, await freePort(), options);
    await server.start();
    return server;
  } catch (error) {
    await scratch.dispose();
    throw error;
  }
}
