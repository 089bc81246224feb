import type { Sink } from '../../core/publisher/sink/sink.js';
import type { Outgoing } from '../../core/transport/wire.js';
import type { Chain } from './chain.js';

/**
 * Wraps the sink of an account's relay. A copy for a retry normally loses its user id, but the relay accepts
 * only messages that have it. So a copy for that account's queues keeps the user id, if its original had it.
 */
export function keepingUserId(sink: Sink, { account, dueQueue }: Chain): Sink {
  if (account === undefined) return sink;
  const keeps = ({ exchange, routingKey, original }: Outgoing): boolean =>
    exchange === '' && original?.userId === account && `${routingKey}.`.startsWith(`${dueQueue}.`);
  return {
    post: (copy, settle, options) =>
      sink.post(keeps(copy) ? { ...copy, properties: { ...copy.properties, userId: account } } : copy, settle, options),
    cancel: (posted, error) => sink.cancel(posted, error),
    checkRoom: () => sink.checkRoom(),
  };
}
