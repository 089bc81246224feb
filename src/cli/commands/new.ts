import { lstatSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { ConfigError } from '../../core/errors.js';
import { printable } from '../../core/util/text.js';
import { parseName } from '../../schematics/names.js';
import { resolveKind, serviceFiles, START_SERVERS } from '../new/service.js';
import { resolveSource } from '../new/source.js';

/** The options of `warren new`. */
interface NewOptions {
  /** `postgres`, for a service with an outbox and an inbox. */
  readonly database?: string;
  /** A tarball, git URL or git clone of Warren, instead of the registry's. */
  readonly from?: string;
  /** Where to write the service. Default: a folder of its name. */
  readonly directory?: string;
  /** Lists the files without writing them. */
  readonly dryRun?: boolean;
}

/** `warren new`. It installs nothing, and writes nothing if one of its files is already there. */
export async function newCommand(given: string, { database, from, directory, dryRun }: NewOptions): Promise<void> {
  const { name } = parseName(given);
  const kind = resolveKind(database);
  const files = serviceFiles(name, kind, resolveSource(from));
  const root = resolve(directory ?? name);
  const shown = (path: string): string => printable(relative('', join(root, path)));

  if (lstatSync(root, { throwIfNoEntry: false })?.isFile())
    throw new ConfigError(`${shown('')} is a file. Choose another name, or pass --directory.`);
  const taken = [...files.keys()].find((path) => lstatSync(join(root, path), { throwIfNoEntry: false }));
  if (taken) throw new ConfigError(`${shown(taken)} already exists. Choose another name, or pass --directory.`);

  for (const [path, content] of files) {
    if (!dryRun) {
      mkdirSync(dirname(join(root, path)), { recursive: true });
      writeFileSync(join(root, path), content, { flag: 'wx' });
    }
    console.log(`CREATE ${shown(path)}`);
  }
  if (dryRun) return console.log('\nDry run: nothing was written.');
  const steps = [
    ...(shown('') ? [`cd ${shellWord(shown(''))}`] : []),
    'npm install',
    'npm test',
    START_SERVERS[kind],
    'npm start',
  ];
  console.log(`\nNext:\n${steps.map((step) => `  ${step}`).join('\n')}`);
}

function shellWord(path: string): string {
  const word = path.replace(/^-/, './-');
  return /^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
