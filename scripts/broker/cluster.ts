import { onNewHost } from './host.js';
import type { NodeOptions } from './node-files.js';
import { bootNode, type BrokerNode } from './node.js';

/** Three throwaway nodes on loopback. After all have been down, start them together: each waits for its peers. */
export interface Cluster {
  nodes: [BrokerNode, BrokerNode, BrokerNode];
  /** In the order of `nodes`. */
  urls: string[];
  /** Kills the nodes and removes their files. Idempotent. */
  dispose(): Promise<void>;
}

/** Starts a three-node cluster. `options` apply to each node. */
export function startCluster(options: NodeOptions = {}): Promise<Cluster> {
  return onNewHost(async (host) => {
    const boot = (number: number): Promise<BrokerNode> => bootNode(host, `rabbit${number}`, options);
    const nodes = await Promise.all([boot(1), boot(2), boot(3)]);
    const [seed, ...others] = nodes;
    // Joining one at a time is deterministic on every version, which peer discovery is not.
    for (const node of others) {
      await node.ctl('stop_app');
      await node.ctl('join_cluster', seed.name);
      await node.ctl('start_app');
    }
    return { nodes, urls: nodes.map((node) => node.url), dispose: () => host.scratch.dispose() };
  });
}
