import { Logger } from '@nestjs/common';
import { type ResolvedConfig, resolveConfig } from '../config/resolved-config.js';
import { ConfigError } from '../core/errors.js';
import { resolveSettings, type AppSettings } from '../config/options.js';
import { isRecord } from '../core/util/rules.js';
import { messageOf } from '../core/util/text.js';
import { discover } from '../nest/discovery.js';
import { guardStart } from './entry-file.js';
import { loadRootModule } from './load-module.js';
import { scanModule } from './scan-module.js';

/** The flags of a command that reads an app. */
export interface AppFlags {
  readonly url?: string;
  readonly connection?: string;
  readonly json?: boolean;
}

/** One of an app's connections, as the running app would see it. */
export interface AppConnection {
  readonly settings: AppSettings;
  readonly config: ResolvedConfig;
}

/** Reads the connections of the app in `file`, without starting it. `single` says what needs there to be only one. */
export function readApp(file: string, { url, connection }: AppFlags, single?: string): Promise<AppConnection[]> {
  return asRemarks(async () => {
    const root = await loadRootModule(file, guardStart());
    Logger.overrideLogger(false);
    const { components, connections } = await scanModule(root);
    if (connections.size === 0) throw new ConfigError(`${file} does not import WarrenModule. Give the root module.`);

    const { handlers, publishers } = discover(components);
    const known = Array.from(connections.keys(), (name) => `'${name}'`).join(', ');
    const chosen = connection?.trim();
    for (const use of [...handlers, ...publishers, { name: '--connection', connection: chosen }]) {
      if (use.connection === undefined || connections.has(use.connection)) continue;
      throw new ConfigError(`${use.name}: there is no connection '${use.connection}'. The app has ${known}.`);
    }
    const wanted = [...connections].filter(([name]) => name === (chosen ?? name));
    const needsOne = single ?? (url === undefined ? undefined : '--url');
    if (needsOne && wanted.length > 1) {
      throw new ConfigError(`${needsOne} is for one connection, and the app has ${known}. Choose with --connection.`);
    }

    const app: AppConnection[] = [];
    for (const [name, instantiate] of wanted) {
      const options = await instantiate().catch((cause: unknown) => {
        throw new ConfigError(`The options of the connection '${name}' cannot be made: ${messageOf(cause)}`, { cause });
      });
      if (!isRecord(options as unknown)) throw new ConfigError('WarrenModule: the options must be an object.');
      const settings = resolveSettings({ ...options, name, url: url ?? options.url });
      const own = <T extends { connection: string }>(all: T[]): T[] => all.filter((one) => one.connection === name);
      app.push({
        settings,
        config: resolveConfig(settings, { handlers: own(handlers), publishers: own(publishers) }),
      });
    }
    return app;
  });
}

/** Reads the one connection that the flags choose. */
export async function readConnection(file: string, flags: AppFlags): Promise<AppConnection> {
  return (await readApp(file, flags, 'This command'))[0]!;
}

/** What the app prints as it loads, such as dotenv's banner, would corrupt the command's data. */
async function asRemarks<T>(work: () => Promise<T>): Promise<T> {
  const { write } = process.stdout;
  process.stdout.write = process.stderr.write.bind(process.stderr);
  try {
    return await work();
  } finally {
    process.stdout.write = write;
  }
}
