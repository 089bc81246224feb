import { type ChildProcess, fork, type ForkOptions } from 'node:child_process';
import { mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { type Options, transformFileSync } from '@swc/core';
import { Scratch } from '../broker/scratch.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const MANIFEST = { name: 'nestjs-warren', type: 'module', exports: './src/index.js' };
const COMPILER: Options = {
  jsc: {
    target: 'es2022',
    parser: { syntax: 'typescript', decorators: true },
    transform: { legacyDecorator: true, decoratorMetadata: true },
  },
};

/** The package and one folder of scripts as plain JavaScript, for processes that must not carry a TypeScript loader. */
export class BuiltCopy {
  /** A temporary folder that does not outlive this process. */
  readonly path: string = new Scratch().path;

  constructor(private readonly scripts: string) {
    for (const folder of ['src', scripts]) {
      for (const file of readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' })) {
        if (!file.endsWith('.ts')) continue;
        const target = join(this.path, folder, file.replace(/ts$/, 'js'));
        mkdirSync(dirname(target), { recursive: true });
        writeFileSync(target, transformFileSync(join(ROOT, folder, file), COMPILER).code);
      }
    }
    writeFileSync(join(this.path, 'package.json'), JSON.stringify(MANIFEST));
    symlinkSync(join(ROOT, 'node_modules'), join(this.path, 'node_modules'));
  }

  /** Starts one of the scripts, with a message channel. */
  fork(script: string, args: string[], options: ForkOptions = {}): ChildProcess {
    return fork(join(this.path, this.scripts, `${script}.js`), args, { execArgv: [], ...options });
  }
}
