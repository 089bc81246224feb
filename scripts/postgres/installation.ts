import { chmodSync, existsSync, readdirSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { condaEnvironment } from '../broker/conda.js';
import { NotInstalledError } from '../broker/errors.js';
import { pathFolders, run } from '../broker/programs.js';
import { IS_ROOT } from './account.js';

const DEFAULT_VERSION = '17';
/** Debian keeps each major version here, off PATH. */
const DEBIAN = '/usr/lib/postgresql';
/** Root's own cache is closed to the account that runs the server. */
const SYSTEM_CACHE = '/var/cache';

/** No PostgreSQL can be had on this machine. The message says what to install. */
export class PostgresUnavailableError extends NotInstalledError {
  override readonly name: string = 'PostgresUnavailableError';

  constructor(reason: string) {
    super(
      [
        `PostgreSQL is not available: ${reason}`,
        'Do one of these, then try again:',
        '  - Install micromamba, mamba or conda. PostgreSQL is then installed into a cache, without root.',
        '  - Install PostgreSQL: `sudo apt-get install postgresql`, or `brew install postgresql`.',
        '  - Run `docker compose up -d --wait`, and set DATABASE_URL=postgres://postgres:postgres@127.0.0.1:5432/postgres.',
        '  - Set DATABASE_URL to a server that you already have, with an account that may create databases and roles.',
      ].join('\n'),
    );
  }
}

/** PostgreSQL's programs on this machine. */
export interface Installation {
  /** Such as `17.6`. */
  version: string;
  /** Holds `postgres` and `initdb`. */
  bin: string;
}

/**
 * An installed PostgreSQL, else one from conda-forge. `POSTGRES_VERSION` asks for a major version.
 *
 * @throws PostgresUnavailableError if there is neither.
 */
export async function findInstallation(): Promise<Installation> {
  const wanted = process.env.POSTGRES_VERSION;
  if (wanted && !/^\d+$/.test(wanted)) {
    throw new Error(`POSTGRES_VERSION must be a major version such as 15 or 17, not "${wanted}".`);
  }
  const debian = existsSync(DEBIAN) ? readdirSync(DEBIAN).map((major) => join(DEBIAN, major, 'bin')) : [];
  for (const folder of [...pathFolders(), ...debian.reverse()]) {
    const found = await installationIn(folder);
    if (found && (!wanted || found.version.split('.')[0] === wanted)) return found;
  }
  return fromConda(wanted || DEFAULT_VERSION);
}

async function installationIn(folder: string): Promise<Installation | undefined> {
  if (!existsSync(join(folder, 'postgres'))) return undefined;
  const bin = dirname(realpathSync(join(folder, 'postgres')));
  if (!existsSync(join(bin, 'initdb'))) return undefined;
  const version = /\d+(\.\d+)?/.exec(await run(join(bin, 'postgres'), ['--version']))?.[0];
  return version ? { version, bin } : undefined;
}

async function fromConda(version: string): Promise<Installation> {
  try {
    const prefix = await inReadableCache(() => condaEnvironment(`postgresql-${version}`, [`postgresql=${version}`]));
    // The environment was installed in a temporary folder, which only its owner may enter.
    if (IS_ROOT) chmodSync(dirname(prefix), 0o755);
    const installation = await installationIn(join(prefix, 'bin'));
    if (!installation) throw new NotInstalledError(`the copy in ${prefix} is damaged. Delete that folder.`);
    return installation;
  } catch (error) {
    throw error instanceof NotInstalledError ? new PostgresUnavailableError(error.message) : error;
  }
}

/** `condaEnvironment` reads `XDG_CACHE_HOME` before it first waits, so nothing else sees the change. */
function inReadableCache<T>(install: () => T): T {
  if (!IS_ROOT || process.env.XDG_CACHE_HOME) return install();
  process.env.XDG_CACHE_HOME = SYSTEM_CACHE;
  try {
    return install();
  } finally {
    delete process.env.XDG_CACHE_HOME;
  }
}
