import type { Connector } from '../../core/connection/connector.js';
import type { Context } from '../../core/context.js';
import type { Sink } from '../../core/publisher/sink/sink.js';
import type { Planner } from '../../core/topology/planner.js';

/** What reading and replaying dead letters needs of a connection. */
export interface BrokerAccess {
  readonly context: Context;
  readonly connector: Connector;
  readonly sink: Sink;
  readonly planner: Planner;
}
