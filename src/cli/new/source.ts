import { existsSync, readFileSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { ConfigError } from '../../core/errors.js';
import { version } from '../version.js';

/** Where in a service its own copy of the tarball goes, so that its Docker build and its other clones find it. */
export const VENDORED = 'vendor/nestjs-warren.tgz';

const GZIP = 0x1f8b;
const EXPECTED = 'Give a tarball made by npm pack, a git URL or the folder of a git clone.';

/** Where a new service gets Warren from. */
export interface Source {
  /** The entry in its dependencies. */
  readonly specifier: string;
  /** What to write at `VENDORED`. */
  readonly tarball?: Buffer;
}

/** Reads `--from`. Without it, the service takes this version from the registry. */
export function resolveSource(given: string | undefined): Source {
  if (given === undefined) return { specifier: `^${version}` };
  const from = given.trim();
  if (/^(git\+)?https?:\/\/[^/]*@|:\/\/[^/@]*:[^/]*@/i.test(from))
    throw new ConfigError('--from holds a login, which would end up in package.json. Leave that to git or npm.');
  if (/^(git(\+(https?|ssh|file))?:\/\/|(github|gitlab|bitbucket):)\S+$/.test(from)) return { specifier: from };
  if (/^https?:\/\/\S+\.(tgz|tar\.gz)$/.test(from)) return { specifier: from };
  if (/^(https?|ssh):\/\/\S+$/.test(from)) return { specifier: `git+${from}` };
  if (/^\w+@[\w.-]+:\S+$/.test(from)) return { specifier: `git+ssh://${from}` };
  return localSource(from.startsWith('file://') ? fileURLToPath(from) : resolve(from.replace(/^file:/, '')));
}

function localSource(path: string): Source {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) throw new ConfigError(`--from: there is no ${path}. ${EXPECTED}`);
  // npm would link a plain folder, and Warren would then load that folder's copy of Nest instead of the service's.
  if (existsSync(join(path, '.git'))) return { specifier: `git+${pathToFileURL(path).href}` };
  const tarball = stats.isFile() ? readFileSync(path) : Buffer.alloc(0);
  if (tarball.length > 2 && tarball.readUInt16BE() === GZIP) return { specifier: `file:${VENDORED}`, tarball };
  throw new ConfigError(`--from: Warren cannot be installed from ${path}. ${EXPECTED}`);
}
