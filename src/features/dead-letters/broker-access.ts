import type { Connector } from '../../core/connection/connector.js';
import type { TopologyManager } from '../../core/connection/topology-manager.js';
import type { Context } from '../../core/context.js';
import type { Sink } from '../../core/publisher/sink/sink.js';
import type { Planner } from '../../core/topology/planner.js';
import type { Transport } from '../../core/transport/transport.js';
import type { LetterStore } from './letter-store.js';

/** What reading and replaying dead letters needs of a connection. */
export interface BrokerAccess {
  readonly context: Context;
  readonly connector: Connector;
  readonly sink: Sink;
  readonly planner: Planner;
  readonly topology: TopologyManager;
  readonly transport: Pick<Transport, 'inProcess'>;
  letterStore(name: string): LetterStore | undefined;
}
