import { type BrokerNode, freePort, ownNode, Peer } from '../support/index.js';

/** A vhost of one test. */
export interface Vhost {
  readonly name: string;
  readonly url: string;
  readonly admin: Peer;
  /** Sets a policy on every queue. Queues that are declared afterwards have it from the start. */
  policy(definition: object, kind?: 'policies' | 'operator-policies'): Promise<void>;
}

/** A node with the management plugin on loopback, whose quorum queues notice their expiry quickly. */
export class PolicyNode {
  private vhosts = 0;

  private constructor(
    readonly node: BrokerNode,
    readonly managementUrl: string,
  ) {}

  /** Like RabbitMQ 4.3, the node refuses queues that are neither durable nor exclusive, if it is 3.13 or later. */
  static async start(): Promise<PolicyNode> {
    const port = await freePort();
    const node = await ownNode({
      plugins: ['rabbitmq_management'],
      config: { 'management.tcp.ip': '127.0.0.1', 'management.tcp.port': port },
      advancedConfig:
        '[{rabbit, [{quorum_tick_interval, 200}, {permit_deprecated_features, #{transient_nonexcl_queues => false}}]}].',
    });
    return new PolicyNode(node, `http://127.0.0.1:${port}`);
  }

  isAtLeast(version: string): boolean {
    return this.node.version.localeCompare(version, 'en', { numeric: true }) >= 0;
  }

  /** Calls the management API as `guest`. */
  async call(method: string, path: string, body: object = {}): Promise<void> {
    const response = await fetch(`${this.managementUrl}/api/${path}`, {
      method,
      headers: { authorization: `Basic ${btoa('guest:guest')}`, 'content-type': 'application/json' },
      body: JSON.stringify(body),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
  }

  async vhost(): Promise<Vhost> {
    const name = `vhost${++this.vhosts}`;
    await this.call('PUT', `vhosts/${name}`);
    await this.call('PUT', `permissions/${name}/guest`, { configure: '.*', write: '.*', read: '.*' });
    const url = this.node.urlFor({ username: 'guest', password: 'guest', vhost: name });
    const policy: Vhost['policy'] = (definition, kind = 'policies') =>
      this.call('PUT', `${kind}/${name}/all`, { pattern: '.*', 'apply-to': 'queues', priority: 0, definition });
    return { name, url, admin: new Peer(url), policy };
  }
}
