export { CLIENT_NAME } from './certificates.js';
export { type Cluster, startCluster } from './cluster.js';
export { BrokerUnavailableError, NotInstalledError } from './errors.js';
export type { NodeOptions } from './node-files.js';
export { BrokerNode, startNode } from './node.js';
export { freePort } from './ports.js';
export { type Broker, provideBroker } from './provide.js';
export { Relay, startRelay } from './relay.js';
export { startTlsNode, type TlsNode, type TlsNodeOptions } from './tls.js';
