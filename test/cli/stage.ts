import * as fs from 'node:fs';
import { join } from 'node:path';
import { Scratch } from '../../scripts/broker/scratch.js';
import { compile } from '../../scripts/common/compile.js';
import { describeEndpoint, parseEndpoints } from '../../src/core/connection/endpoint.js';
import { brokerUrl, Child, cleanUp, ROOT } from '../support/index.js';

/** The package and the fixtures as plain JavaScript, which starts several times faster than through a loader. */
export interface Stage {
  readonly path: string;
  readonly bin: string;
  start(args: string[], env?: NodeJS.ProcessEnv): Child;
  run(args: string[], env?: NodeJS.ProcessEnv, input?: string | Buffer): Promise<Result>;
}

export interface Result {
  code: number | null;
  stdout: string;
  stderr: string;
}

/** A fixture `x.ts` becomes `x.js`, and with `commonJs` also `x.cjs`, which gets the package's CommonJS build. */
export async function stage({ commonJs = false } = {}): Promise<Stage> {
  const scratch = new Scratch();
  const { path } = scratch;
  cleanUp(() => scratch.dispose());
  fs.copyFileSync(join(ROOT, 'package.json'), join(path, 'package.json'));
  fs.symlinkSync(join(ROOT, 'node_modules'), join(path, 'node_modules'));
  compile(join(ROOT, 'src'), join(path, 'dist/esm'));
  compile(join(ROOT, 'test/cli/fixtures'), path);
  if (commonJs) {
    compile(join(ROOT, 'src'), join(path, 'dist/cjs'), 'commonjs');
    compile(join(ROOT, 'test/cli/fixtures'), path, 'commonjs', '.cjs');
    fs.writeFileSync(join(path, 'dist/cjs/package.json'), '{ "type": "commonjs" }');
  }

  const bin = join(path, JSON.parse(fs.readFileSync(join(path, 'package.json'), 'utf8')).bin.warren);
  const start: Stage['start'] = (args, env) => new Child(process.execPath, [bin, ...args], env, path);
  const run: Stage['run'] = async (args, env, input) => {
    const child = start(args, env);
    child.process.stdin.end(input);
    const { code } = await child.exit(60_000);
    return { code, stdout: child.stdout, stderr: child.stderr };
  };
  return { path, bin, start, run };
}

/** Control characters other than the line break, and the marks that reorder a line. */
export const UNSAFE = /[^\P{Cc}\n]|[\u2028\u2029\u202a-\u202e\u2066-\u2069]/u;

/** Sets the title, clears the screen, and reverses the rest of the line. */
export const ESCAPES = '\x1b]0;title\x07\x9b2J\r\u202e';

/** The tests' broker, as a command names it. */
export const brokerName = (): string => describeEndpoint(parseEndpoints(brokerUrl())[0]!);
