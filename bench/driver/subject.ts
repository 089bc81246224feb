import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import type { Session } from '../trial/session.js';
import type { Trial } from '../trial/trial.js';
import { BENCH } from './prepare.js';

/** A fresh process for one trial: plain Node, without this one's TypeScript loader. */
export class Subject {
  /** Resolves once it has loaded what is not to be timed. From then on it is idle until called. */
  readonly loaded: Promise<unknown>;
  private readonly child: ChildProcess;
  private readonly ended: Promise<unknown>;
  private output = '';

  constructor(trial: Trial, script = 'main.js') {
    this.child = fork(join(BENCH, 'dist', script), { execArgv: [], serialization: 'advanced', silent: true });
    for (const stream of [this.child.stdout!, this.child.stderr!])
      stream.on('data', (text) => (this.output = (this.output + text).slice(-3000)));
    this.ended = once(this.child, 'close');
    this.loaded = this.ask(trial);
  }

  call<Method extends keyof Session>(method: Method): Promise<Awaited<ReturnType<Session[Method]>>> {
    return this.ask(method) as Promise<Awaited<ReturnType<Session[Method]>>>;
  }

  async end(): Promise<void> {
    this.child.kill('SIGKILL');
    await this.ended;
  }

  /** Rejects when the process ends, with what it printed. */
  async failure(): Promise<never> {
    await this.ended;
    throw new Error(`The process ended.\n${this.output}`);
  }

  /** Sends a message, and resolves with the answer. Ask one thing at a time. */
  ask(question: object | string): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.child.once('message', ({ result }: { result: unknown }) => resolve(result));
      // A process that is gone is reported below, with what it printed.
      this.child.send(question, () => {});
      this.failure().catch(reject);
    });
  }
}
