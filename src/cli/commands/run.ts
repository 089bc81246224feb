import { ConfigError } from '../../core/errors.js';
import { host } from '../../host/host.js';
import type { WorkerOptions } from '../../host/options.js';
import { loadRootModule } from '../load-module.js';

/** `warren run`. Only workers load the module, so a restart picks up a new build and the supervisor stays small. */
export function runCommand(moduleFile: string, options: Omit<WorkerOptions, 'logger'>): Promise<void> {
  return host('warren run', () => loadRootModule(moduleFile), options).catch((error: unknown) => {
    throw error instanceof ConfigError ? new ConfigError(withFlag(error.message), { cause: error }) : error;
  });
}

/** The host names an option as `runWorker` spells it. */
function withFlag(message: string): string {
  return message.replace(
    /^warren run: (\w+)(?= must )/,
    (_, key: string) => `--${key.replace(/[A-Z]/g, '-$&').toLowerCase()}`,
  );
}
