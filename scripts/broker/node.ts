import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Daemon } from './daemon.js';
import { type Host, onNewHost } from './host.js';
import { type NodeFiles, type NodeOptions, writeNodeFiles } from './node-files.js';
import { LOOPBACK } from './ports.js';
import { run } from './programs.js';
import { waitFor } from './wait.js';

const BOOT_TIMEOUT = 180_000;
/** The last line of the start-up banner, printed once the listeners are open. */
const BOOTED = /completed with \d+ plugins/;

/** An account. Each permission is a regular expression over resource names, and allows everything by default. */
export interface Account {
  username: string;
  password: string;
  /** Must exist. Defaults to `/`. */
  vhost?: string;
  configure?: string;
  write?: string;
  read?: string;
}

/** A throwaway RabbitMQ node on loopback. It never outlives this process, and does not keep it alive. */
export class BrokerNode {
  /** The Erlang node name, as rabbitmqctl prints it. */
  readonly name: string;
  /** In full, such as `4.2.5`. */
  readonly version: string;
  readonly port: number;
  /** For the `guest` account and the default vhost. */
  readonly url: string;
  private server?: Daemon;

  constructor(
    private readonly host: Host,
    private readonly files: NodeFiles,
  ) {
    this.name = files.name;
    this.version = host.installation.version;
    this.port = files.port;
    this.url = this.urlFor({ username: 'guest', password: 'guest' });
  }

  /** The broker's process id, while it runs. */
  get pid(): number | undefined {
    return this.server?.running ? this.server.pid : undefined;
  }

  /** The broker's log so far. */
  get log(): string {
    return existsSync(this.files.logFile) ? readFileSync(this.files.logFile, 'utf8') : '';
  }

  /** Starts the node, if it is down, on the same ports and data. Resolves when it accepts connections. */
  async start(): Promise<void> {
    const { label, env } = this.files;
    if (!this.server?.running) this.server = this.host.scratch.start(label, this.script('rabbitmq-server'), [], env);
    const server = this.server;
    const settled = await waitFor(() => !server.running || BOOTED.test(server.output), BOOT_TIMEOUT);
    if (settled && server.running) return;
    await this.kill();
    throw new Error(`RabbitMQ ${this.version} did not start:\n${server.output}\n${this.log.slice(-2000)}`);
  }

  /** Shuts the node down in good order, keeping its data. */
  async stop(): Promise<void> {
    await this.server?.end('SIGTERM');
  }

  /**
   * Makes the quorum queues declared so far survive `kill()`. RabbitMQ saves its register of them about 500 ms after
   * a declaration, and a node killed before that comes back without the queue's messages, confirmed ones included.
   */
  async saveQueueRegister(): Promise<void> {
    await this.ctl('eval', '[dets:sync(Table) || Table <- dets:all()].');
  }

  /** Ends the node with SIGKILL, keeping whatever it had written. See `saveQueueRegister` for new queues. */
  async kill(): Promise<void> {
    await this.server?.end('SIGKILL');
  }

  /** Stops the node if it is up, then starts it on the same ports and data. */
  async restart(): Promise<void> {
    await this.stop();
    await this.start();
  }

  /** Kills the node, with the rest of its cluster, and removes all its files. Idempotent. */
  dispose(): Promise<void> {
    return this.host.scratch.dispose();
  }

  /** Runs rabbitmqctl against this node and resolves to its output. Takes about a second. */
  ctl(...args: string[]): Promise<string> {
    return run(this.script('rabbitmqctl'), ['--quiet', ...args], { cwd: this.host.scratch.path, env: this.files.env });
  }

  /** Raises or clears a memory alarm, during which the broker blocks every connection that publishes. */
  async memoryAlarm(raised: boolean): Promise<void> {
    await this.ctl('set_vm_memory_high_watermark', ...(raised ? ['absolute', '1'] : ['0.6']));
  }

  /** Adds a vhost that `guest` may use, and resolves to guest's URL for it. */
  async addVhost(vhost: string): Promise<string> {
    await this.ctl('add_vhost', vhost);
    await this.ctl('set_permissions', '--vhost', vhost, 'guest', '.*', '.*', '.*');
    return this.urlFor({ username: 'guest', password: 'guest', vhost });
  }

  /** Adds an account and resolves to its URL. */
  async addUser(account: Account): Promise<string> {
    const { username, password, vhost = '/', configure = '.*', write = '.*', read = '.*' } = account;
    await this.ctl('add_user', '--', username, password);
    await this.ctl('set_permissions', '--vhost', vhost, '--', username, configure, write, read);
    return this.urlFor(account);
  }

  /** The URL for an account, percent-encoded. */
  urlFor({ username, password, vhost }: Account): string {
    const path = vhost === undefined ? '' : `/${encodeURIComponent(vhost)}`;
    return `amqp://${encodeURIComponent(username)}:${encodeURIComponent(password)}@${LOOPBACK}:${this.port}${path}`;
  }

  private script(name: string): string {
    return join(this.host.installation.sbin, name);
  }
}

/** Starts a node on an existing host. */
export async function bootNode(host: Host, label: string, options: NodeOptions): Promise<BrokerNode> {
  const node = new BrokerNode(host, await writeNodeFiles(host, label, options));
  await node.start();
  return node;
}

/**
 * Starts a node of its own, whatever `RABBITMQ_URL` says.
 *
 * @throws BrokerUnavailableError if RabbitMQ is not installed and cannot be.
 */
export function startNode(options: NodeOptions = {}): Promise<BrokerNode> {
  return onNewHost((host) => bootNode(host, 'rabbit', options));
}
