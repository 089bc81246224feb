import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Host } from './host.js';
import { freePort, LOOPBACK } from './ports.js';

/** How to set up a node. */
export interface NodeOptions {
  /** Settings for rabbitmq.conf, such as `{ consumer_timeout: 2000 }`. */
  config?: Record<string, string | number | boolean>;
  /** The text of advanced.config, for what rabbitmq.conf cannot say. */
  advancedConfig?: string;
  /** Plugins to enable. They must not open listeners, unless `config` binds those to loopback. */
  plugins?: string[];
}

/** What stays the same across a node's restarts. */
export interface NodeFiles {
  label: string;
  /** The Erlang node name. */
  name: string;
  port: number;
  logFile: string;
  env: NodeJS.ProcessEnv;
}

/** Picks ports and writes a node's configuration, so that it reads and writes nothing outside the scratch folder. */
export async function writeNodeFiles(host: Host, label: string, options: NodeOptions): Promise<NodeFiles> {
  const folder = join(host.scratch.path, label);
  const write = (file: string, text: string): string => {
    writeFileSync(join(folder, file), `${text}\n`);
    return join(folder, file);
  };
  mkdirSync(folder);

  const name = `${label}@localhost`;
  const port = await freePort();
  const config = { 'listeners.tcp.default': `${LOOPBACK}:${port}`, ...options.config };
  const lines = Object.entries(config).map(([key, value]) => `${key} = ${value}`);
  const env = {
    ...host.env,
    RABBITMQ_NODENAME: name,
    RABBITMQ_DIST_PORT: String(await freePort()),
    RABBITMQ_MNESIA_BASE: join(folder, 'data'),
    RABBITMQ_LOG_BASE: folder,
    RABBITMQ_CONFIG_FILE: write('rabbitmq.conf', lines.join('\n')),
    RABBITMQ_ADVANCED_CONFIG_FILE: write('advanced.config', options.advancedConfig ?? '[].'),
    RABBITMQ_CONF_ENV_FILE: write('rabbitmq-env.conf', ''),
    RABBITMQ_ENABLED_PLUGINS_FILE: write('enabled_plugins', `[${(options.plugins ?? []).join(',')}].`),
    // Several nodes may share a few cores, so none pins its schedulers.
    RABBITMQ_SCHEDULER_BIND_TYPE: 'u',
    // rabbitmqctl takes any free port instead of one from a small fixed range.
    RABBITMQ_CTL_DIST_PORT_MIN: '0',
    RABBITMQ_CTL_DIST_PORT_MAX: '0',
    // Makes the start script exec the VM, so that the process we signal and wait for is the broker itself.
    RUNNING_UNDER_SYSTEMD: 'true',
  };
  return { label, name, port, logFile: join(folder, `${name}.log`), env };
}
