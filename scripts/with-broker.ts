// Runs a command with RABBITMQ_URL and DATABASE_URL set, starting a throwaway server for each that is not, and exits
// as the command did.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { isatty } from 'node:tty';
import { exitCodeFor, exitWith, STOP_SIGNALS } from './broker/exit.js';
import { NotInstalledError, provideBroker } from './broker/index.js';
import { providePostgres } from './postgres/index.js';

const [command, ...args] = process.argv.slice(2);
if (!command) exitWith(new Error('Usage: npm run ts scripts/with-broker.ts -- <command> [arguments...]'));

const broker = await provideBroker().catch(exitWith);
// Most tests need no database, so they still run without one.
const postgres = await providePostgres().catch((error: Error) =>
  error instanceof NotInstalledError ? void console.error(error.message) : exitWith(error),
);
const urls = { RABBITMQ_URL: broker.url, DATABASE_URL: postgres?.url };
const env = { ...(broker.node && { WARREN_OWN_NODES: '1' }), ...process.env, ...urls };
const child = spawn(command, args, { env, stdio: 'inherit' });

// The servers stay up while the command shuts down. A terminal sends Ctrl-C to the command by itself, and many
// programs take a second one as "exit at once".
for (const signal of STOP_SIGNALS) {
  process.on(signal, () => {
    if (signal !== 'SIGINT' || !isatty(0)) child.kill(signal);
  });
}

try {
  await once(child, 'exit');
  process.exitCode = child.signalCode ? exitCodeFor(child.signalCode) : child.exitCode!;
} catch (error) {
  console.error(`Cannot run ${command}: ${(error as Error).message}`);
  process.exitCode = 127;
} finally {
  await Promise.all([broker.dispose(), postgres?.dispose()]);
}
