import { startGuard } from '../nest/start-guard.js';
import { host } from './host.js';
import type { RootModule } from './host-module.js';
import type { WorkerOptions } from './options.js';

export type { WorkerOptions } from './options.js';

/**
 * Hosts the module's consumers until a signal stops them, and then ends the process: with 0 after a full drain, with 1
 * after a failed start or a missed drain deadline. It rejects only if the options are wrong or the port is taken.
 *
 * With `workers` or `maxMemory`, every worker runs the entry file again, so call this once, from that file.
 */
export function runWorker(module: RootModule, options: WorkerOptions = {}): Promise<never> {
  return startGuard()?.(module) ?? host('runWorker', async () => module, options);
}
