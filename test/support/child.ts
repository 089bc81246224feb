import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { cleanUp } from './clean-up.js';
import { until } from './until.js';

/** The root of the repository, where children run unless told otherwise. */
export const ROOT: string = fileURLToPath(new URL('../..', import.meta.url));

/** How a child process ended. */
interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

/** A child process whose output is collected. It is killed after the file, if it still runs. */
export class Child {
  readonly process: ChildProcessWithoutNullStreams;
  stdout = '';
  stderr = '';
  /** Both streams, in the order of arrival. */
  output = '';
  private ended?: Exit;

  /** `env` is added to this process's; an undefined value removes a variable. */
  constructor(command: string, args: string[] = [], env: NodeJS.ProcessEnv = {}, cwd: string = ROOT) {
    const plain = { NO_COLOR: '1', FORCE_COLOR: undefined };
    this.process = spawn(command, args, { cwd, env: { ...process.env, ...plain, ...env } });
    for (const stream of ['stdout', 'stderr'] as const) {
      this.process[stream].setEncoding('utf8').on('data', (text: string) => {
        this[stream] += text;
        this.output += text;
      });
    }
    this.process.on('error', (error) => (this.output += `${error.message}\n`));
    this.process.on('close', (code, signal) => (this.ended = { code, signal }));
    cleanUp(async () => {
      this.kill('SIGKILL');
      // A grandchild that inherited the pipes would hold them open.
      this.process.stdio.forEach((stream) => stream?.destroy());
      await this.exit();
    });
  }

  /** The process id. */
  get pid(): number {
    return this.process.pid!;
  }

  /** The complete lines of both streams so far. */
  get lines(): string[] {
    return this.output.split('\n').slice(0, -1);
  }

  /** Resolves to the first line, past or future, that contains or matches `pattern`. Fails if the process ends first. */
  async line(pattern: string | RegExp, timeout = 30_000): Promise<string> {
    const matches = (line: string): boolean =>
      typeof pattern === 'string' ? line.includes(pattern) : line.search(pattern) >= 0;
    const what = (): string => `a line with ${pattern} from ${this.describe()}`;
    await until(() => this.ended || this.lines.some(matches), what, timeout);
    const line = this.output.split('\n').find(matches);
    if (line === undefined) throw new Error(`Ended with ${this.ended?.signal ?? this.ended?.code} before ${what()}`);
    return line;
  }

  /** Waits until the process has ended and all its output has arrived. */
  exit(timeout = 30_000): Promise<Exit> {
    return until(
      () => this.ended,
      () => `the end of ${this.describe()}`,
      timeout,
    );
  }

  /** Signals the process, if it still runs. */
  kill(signal: NodeJS.Signals = 'SIGTERM'): void {
    if (this.process.pid) this.process.kill(signal);
  }

  private describe(): string {
    return `\`${this.process.spawnargs.join(' ')}\`, which printed:\n${this.output.slice(-4000)}`;
  }
}

/** Runs a TypeScript file, given absolutely or from the repository's root, as one process. */
export function spawnTs(file: string, args: string[] = [], env: NodeJS.ProcessEnv = {}): Child {
  return new Child(process.execPath, ['--import', '@swc-node/register/esm-register', file, ...args], env);
}
