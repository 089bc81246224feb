import { join } from 'node:path';
import { compile } from '../../scripts/common/compile.js';
import { stage } from '../cli/stage.js';
import { Child, ROOT } from '../support/index.js';

const cli = await stage();
compile(join(ROOT, 'test/transactions/ledger'), join(cli.path, 'ledger'));

/** The value of `--module` for the ledger. */
export const LEDGER_MODULE = 'ledger/app.module.js';

/** Runs a file of ledger/ as a process. */
export function spawnLedger(file: 'main' | 'commit-and-die', env: NodeJS.ProcessEnv, ...args: string[]): Child {
  return new Child(process.execPath, [`ledger/${file}.js`, ...args], env, cli.path);
}

/** Runs the `warren` command, and resolves to its output if it succeeds. */
export async function warren(args: string[], env: NodeJS.ProcessEnv = {}): Promise<string> {
  const { code, stdout, stderr } = await cli.run(args, env);
  if (code !== 0) throw new Error(`warren ${args.join(' ')} ended with ${code}:\n${stdout}${stderr}`);
  return stdout;
}
