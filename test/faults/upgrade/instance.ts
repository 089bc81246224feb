import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from '@jest/globals';
import { Scratch } from '../../../scripts/broker/scratch.js';
import { compile } from '../../../scripts/common/compile.js';
import { extractSource } from '../../../scripts/common/release.js';
import { Child, cleanUp, ROOT, until } from '../../support/index.js';

/** Version 0.1.0. */
const RELEASE = '5a0413a4713d9496e0b2e301b78402ca40546c2f';
const MANIFEST = { name: 'nestjs-warren', type: 'module', exports: './src/index.js' };

/** The release, or the checkout. */
export type Build = 'old' | 'new';

/** One run of a handler of service.ts. */
export interface Run {
  event: 'handled' | 'failed';
  id: string;
  queue: string;
  attempt: number;
  at: number;
}

/** Compiles service.ts beside each build of Warren, and returns the folder that holds both. */
export function compileBuilds(): string {
  const scratch = new Scratch();
  cleanUp(() => scratch.dispose());
  const release = join(scratch.path, 'release');
  extractSource(ROOT, RELEASE, release);
  symlinkSync(join(ROOT, 'node_modules'), join(scratch.path, 'node_modules'));
  for (const [build, source] of Object.entries({ old: release, new: ROOT })) {
    compile(join(source, 'src'), join(scratch.path, build, 'src'));
    compile(join(ROOT, 'test/faults/upgrade'), join(scratch.path, build));
    writeFileSync(join(scratch.path, build, 'package.json'), JSON.stringify(MANIFEST));
  }
  return scratch.path;
}

/** A process that runs service.ts. */
export class Instance {
  private calls = 0;

  private constructor(
    readonly build: Build,
    private readonly child: Child,
  ) {}

  static async start(builds: string, build: Build, url: string): Promise<Instance> {
    const child = new Child(process.execPath, ['service.js', build], { RABBITMQ_URL: url }, join(builds, build));
    await child.line('"event":"started"', 60_000);
    return new Instance(build, child);
  }

  /** Calls a method of one of Warren's services, such as `publisher.publish`. */
  async call(path: string, ...args: unknown[]): Promise<unknown> {
    const [service, method] = path.split('.');
    const call = ++this.calls;
    this.child.process.stdin.write(`${JSON.stringify({ call, service, method, args })}\n`);
    const { result, error } = await this.until(() => this.reports.find((line) => line.call === call), path);
    if (error) throw Object.assign(new Error(error.message), error);
    return result;
  }

  /** The handlers' runs so far, in order. */
  runs(event: Run['event']): Run[] {
    return this.reports.filter((line) => line.event === event);
  }

  /** Waits for a run of the task. */
  ran(event: Run['event'], id: string): Promise<Run> {
    return this.until(() => this.runs(event).find((run) => run.id === id), `${id} to be ${event}`);
  }

  /** Shuts down gracefully. */
  async stop(): Promise<void> {
    this.child.process.stdin.end();
    expect({ ...(await this.child.exit()), output: this.child.output }).toMatchObject({ code: 0 });
  }

  private get reports() {
    const lines = this.child.stdout.split('\n').slice(0, -1);
    return lines.filter((line) => line.startsWith('{')).map((line) => JSON.parse(line));
  }

  private until<T>(check: () => T, what: string) {
    const printed = () => this.child.output.slice(-3000);
    return until(check, () => `${what} in the ${this.build} build, which printed:\n${printed()}`, 40_000);
  }
}
