import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { findInstallation, type Installation } from './installation.js';
import { freePort, LOOPBACK } from './ports.js';
import { pathFolders, run } from './programs.js';
import { Scratch } from './scratch.js';
import { waitFor } from './wait.js';

/** For every Erlang VM that the scripts start, helpers and rabbitmqctl included. */
const ERLANG_FLAGS = [
  '-kernel inet_dist_use_interface {127,0,0,1}',
  // Otherwise Erlang starts an epmd of its own, which never exits.
  '-start_epmd false',
  // Idle schedulers spin by default, taking the cores from the clients under test.
  '+sbwt none +sbwtdcpu none +sbwtdio none',
].join(' ');

/** What the nodes of one cluster share: an installation, a scratch folder, an Erlang cookie and a private epmd. */
export interface Host {
  installation: Installation;
  scratch: Scratch;
  /** Inherits none of the user's RabbitMQ or Erlang settings. */
  env: NodeJS.ProcessEnv;
}

/** Prepares a host and hands it to `populate`. If that fails, nothing is left behind. */
export async function onNewHost<T>(populate: (host: Host) => Promise<T>): Promise<T> {
  const installation = await findInstallation();
  const scratch = new Scratch();
  try {
    writeFileSync(join(scratch.path, '.erlang.cookie'), randomBytes(24).toString('hex'), { mode: 0o400 });
    const env = {
      PATH: [...installation.path, ...pathFolders()].join(delimiter),
      HOME: scratch.path,
      LANG: 'C.UTF-8',
      ERL_AFLAGS: ERLANG_FLAGS,
      ERL_EPMD_ADDRESS: LOOPBACK,
      ERL_EPMD_PORT: String(await freePort()),
      ERL_CRASH_DUMP_SECONDS: '0',
    };
    const host = { installation, scratch, env };
    await startEpmd(host);
    return await populate(host);
  } catch (error) {
    await scratch.dispose();
    throw error;
  }
}

async function startEpmd({ scratch, env }: Host): Promise<void> {
  const epmd = scratch.start('epmd', 'epmd', [], env);
  const answers = (): Promise<boolean> => run('epmd', ['-names'], { env }).then(Boolean, () => false);
  const settled = await waitFor(async () => !epmd.running || (await answers()), 20_000);
  if (!settled || !epmd.running) throw new Error(`Erlang's port mapper, epmd, did not start:\n${epmd.output}`);
}
