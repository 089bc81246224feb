import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'amqplib';
import { type BrokerNode, type Relay, startNode, startRelay } from '../broker/index.js';
import { waitFor } from '../broker/wait.js';
import type { BuiltCopy } from '../common/built-copy.js';
import type { Commands } from './subject.js';
import { job, JOBS } from './workload.js';

/** No step of a check may take longer, however busy the machine. */
const LONGEST_STEP = 15 * 60_000;
const UNCONFIRMED_BYTES = 1024 * 1024;
// On Linux a process starts with its parent's peak RSS. With a shell in between, that is the shell's.
const THROUGH_SHELL = { execPath: '/bin/sh', execArgv: ['-c', '"$@"; exit', 'sh', process.execPath, '--expose-gc'] };

/** What one check runs on: a node of its own, a relay in front of it, and the process under measurement. */
export class Rig {
  private subject?: ChildProcess;
  private readonly ended = new AbortController();

  private constructor(
    private readonly copy: BuiltCopy,
    readonly node: BrokerNode,
    readonly relay: Relay,
  ) {}

  static async create(copy: BuiltCopy): Promise<Rig> {
    const node = await startNode();
    return new Rig(copy, node, await startRelay(node.url));
  }

  /** Starts the subject. Its handler takes `slowness` milliseconds for each large job. */
  async start(url: string, slowness = 0): Promise<void> {
    this.subject = this.copy.fork('subject', [url, String(slowness)], THROUGH_SHELL);
    this.subject.on('exit', (code) => this.ended.abort(new Error(`The subject ended with code ${code}.`)));
    await this.answer();
  }

  /** Has the subject run a command, one at a time. */
  ask<K extends keyof Commands>(name: K, ...args: Parameters<Commands[K]>): Promise<Awaited<ReturnType<Commands[K]>>> {
    this.subject!.send([name, ...args]);
    return this.answer();
  }

  /** Fails the check unless `condition` comes to hold. */
  async until(what: string, condition: () => boolean | Promise<boolean>): Promise<void> {
    if (!(await waitFor(condition, LONGEST_STEP))) throw new Error(`Timed out waiting for ${what}.`);
  }

  /** Waits until the subject has handled this many jobs since it started. */
  handled(count: number): Promise<void> {
    return this.until(`${count} jobs to be handled`, async () => (await this.ask('handled')) >= count);
  }

  /** Queues jobs from this process, so that sending them does not count against the subject. */
  async fill(count: number, bytes = 100): Promise<void> {
    const connection = await connect(this.node.url, { noDelay: true });
    const channel = await connection.createConfirmChannel();
    const batch = Math.ceil(UNCONFIRMED_BYTES / (bytes + 400)) + 8;
    for (let id = 0; id < count; id++) {
      channel.sendToQueue(JOBS, Buffer.from(JSON.stringify(job(id, bytes))), { persistent: true });
      if (id % batch === 0) await channel.waitForConfirms();
    }
    await channel.waitForConfirms();
    await connection.close();
  }

  async dispose(): Promise<void> {
    if (this.subject?.connected) this.subject.disconnect();
    this.relay.dispose();
    await this.node.dispose();
  }

  private async answer<T>(): Promise<T> {
    const timer = setTimeout(() => this.ended.abort(new Error('The subject did not answer in time.')), LONGEST_STEP);
    try {
      const [{ result }] = await once(this.subject!, 'message', { signal: this.ended.signal });
      return result;
    } catch (error) {
      throw this.ended.signal.reason ?? error;
    } finally {
      clearTimeout(timer);
    }
  }
}
