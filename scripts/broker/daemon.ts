import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';

/** Where and how a daemon runs. */
interface DaemonOptions {
  cwd: string;
  env: NodeJS.ProcessEnv;
  /** Takes standard output and error. Emptied first. */
  outputFile: string;
}

/**
 * A background process that leads a process group of its own. Ctrl-C does not reach it, so it outlives the clients
 * that are still shutting down, and it does not keep this process alive.
 */
export class Daemon {
  private readonly child: ChildProcess;
  private readonly exited: Promise<void>;
  private spawnError?: Error;
  private alive = true;

  constructor(
    command: string,
    args: string[],
    private readonly options: DaemonOptions,
  ) {
    const { cwd, env, outputFile } = options;
    const output = openSync(outputFile, 'w');
    this.child = spawn(command, args, { cwd, env, detached: true, stdio: ['ignore', output, output] });
    closeSync(output);
    this.child.unref();
    this.exited = new Promise<void>((resolve) => {
      this.child.once('exit', () => resolve());
      this.child.once('error', (error) => {
        this.spawnError = error;
        resolve();
      });
    }).then(() => void (this.alive = false));
  }

  /** The id of the process and of its group. Undefined if it could not be started. */
  get pid(): number | undefined {
    return this.child.pid;
  }

  /** False once the process has ended. */
  get running(): boolean {
    return this.alive;
  }

  /** All that the process has printed so far. */
  get output(): string {
    return this.spawnError?.message ?? readFileSync(this.options.outputFile, 'utf8');
  }

  /** Calls `listener` when the process has ended. */
  onExit(listener: () => void): void {
    void this.exited.then(listener);
  }

  /** Resolves to whether the process succeeded, once it has ended. Keeps this process alive until then. */
  async finished(): Promise<boolean> {
    this.child.ref();
    await this.exited;
    return this.child.exitCode === 0;
  }

  /** Signals the whole group and waits for the process to end. Does nothing if it already has. */
  async end(signal: NodeJS.Signals): Promise<void> {
    if (this.pid && this.child.exitCode === null && this.child.signalCode === null) process.kill(-this.pid, signal);
    await this.finished();
  }
}
