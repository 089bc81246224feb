import { chownSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Daemon } from '../broker/daemon.js';
import { NotInstalledError } from '../broker/errors.js';
import { which } from '../broker/programs.js';
import { Scratch } from '../broker/scratch.js';

/** PostgreSQL and PgBouncer refuse to run as root, so root runs them as `nobody`. */
export const IS_ROOT: boolean = process.getuid?.() === 0;
const NOBODY = 65534;

/** A scratch folder that belongs to the account that the servers run as. */
export function serverScratch(label: string): Scratch {
  const scratch = new Scratch(join(tmpdir(), `${label}-warren-`));
  if (IS_ROOT) chownSync(scratch.path, NOBODY, NOBODY);
  return scratch;
}

/** Starts a program under that account, with none of the user's PG* settings. */
export function startUnprivileged(scratch: Scratch, label: string, program: string, args: string[]): Daemon {
  const env = { PATH: process.env.PATH, HOME: scratch.path, LC_ALL: 'C' };
  if (!IS_ROOT) return scratch.start(label, program, args, env);
  // Unlike su and runuser, setpriv replaces itself with the program, so signals reach the server.
  const setpriv = which('setpriv');
  if (!setpriv) {
    throw new NotInstalledError(`${label} cannot run as root. Install util-linux for setpriv, or use another account.`);
  }
  return scratch.start(
    label,
    setpriv,
    [`--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups', program, ...args],
    env,
  );
}
