import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { condaEnvironment } from './conda.js';
import { BrokerUnavailableError, NotInstalledError } from './errors.js';
import { pathFolders } from './programs.js';

const DEFAULT_VERSION = '4.2';

/** RabbitMQ's files on this machine. */
export interface Installation {
  /** In full, such as `4.2.5`. */
  version: string;
  /** Holds the real scripts, not a package's wrappers, which switch user or folder. */
  sbin: string;
  /** Folders to put before PATH, so that the scripts find the Erlang they were built for. */
  path: string[];
}

/**
 * An installed RabbitMQ, else one from conda-forge. If a version is asked for, one of another version is passed over.
 *
 * @throws BrokerUnavailableError if there is neither.
 */
export async function findInstallation(): Promise<Installation> {
  const wanted = process.env.RABBITMQ_VERSION;
  if (wanted && !/^\d+(\.\d+){0,2}$/.test(wanted)) {
    throw new Error(`RABBITMQ_VERSION must be a version such as 3.10, 3.13 or 4.2, not "${wanted}".`);
  }
  const installed = pathFolders()
    .flatMap(installationsAround)
    .find(({ version }) => !wanted || `${version}.`.startsWith(`${wanted}.`));
  return installed ?? fromConda(wanted || DEFAULT_VERSION);
}

async function fromConda(version: string): Promise<Installation> {
  try {
    const prefix = await condaEnvironment(`rabbitmq-${version}`, [`rabbitmq-server=${version}`]);
    const [installation] = installationsAround(join(prefix, 'bin'));
    if (!installation) throw new NotInstalledError(`the copy in ${prefix} is damaged. Delete that folder.`);
    return installation;
  } catch (error) {
    throw error instanceof NotInstalledError ? new BrokerUnavailableError(version, error.message) : error;
  }
}

/** Debian keeps its wrappers in /usr/sbin, which is not on most users' PATH, and the real scripts in /usr/lib. */
function installationsAround(folder: string): Installation[] {
  return [folder, join(folder, '../lib/rabbitmq/bin')]
    .map((candidate) => join(candidate, 'rabbitmq-server'))
    .filter((script) => existsSync(script))
    .map((script) => dirname(realpathSync(script)))
    .flatMap((sbin) => [sbin, join(sbin, '../libexec')])
    .flatMap((sbin) => {
      const version = existsSync(join(sbin, 'rabbitmq-env')) && versionOf(join(sbin, '../plugins'));
      return version ? [{ version, sbin, path: [folder] }] : [];
    });
}

function versionOf(plugins: string): string | undefined {
  if (!existsSync(plugins)) return undefined;
  return readdirSync(plugins)
    .map((entry) => /^rabbit_common-(\d+\.\d+\.\d+)/.exec(entry)?.[1])
    .find(Boolean);
}
