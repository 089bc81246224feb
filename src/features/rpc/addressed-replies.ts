import { UnroutableError } from '../../core/errors.js';
import type { Log } from '../../core/log.js';
import type { Posted, SendOptions, Settle, Sink } from '../../core/publisher/sink/sink.js';
import type { Outgoing } from '../../core/transport/wire.js';
import { messageOf, show } from '../../core/util/text.js';

/**
 * The sink of the replies whose `replyTo` is not a direct reply address. `replyTo` names a queue. If there is no such
 * queue, it is read as Spring AMQP's `exchange/key`. A reply that reaches neither is logged and counts as sent: its
 * request was handled, and a caller that has gone is no failure.
 */
export class AddressedReplies implements Sink {
  constructor(
    private readonly sink: Sink,
    private readonly log: Log,
  ) {}

  post(reply: Outgoing, settle: Settle, options?: SendOptions): Posted {
    const { routingKey: address, properties, body, original } = reply;
    const post = (exchange: string, routingKey: string, then: Settle): Posted =>
      this.sink.post({ exchange, routingKey, mandatory: true, properties, body, original }, then, options);
    const undeliverable = (reason: string): void => {
      this.log.warn('undeliverable replies', `The reply to ${show(address)} was not delivered. ${reason}`);
      settle();
    };

    return post('', address, (error) => {
      if (!(error instanceof UnroutableError)) return settle(error);
      const slash = address.indexOf('/');
      if (slash < 0) return undeliverable('No queue has that name, so its caller has probably gone.');
      post(address.slice(0, slash), address.slice(slash + 1), (failure) => {
        if (failure === undefined || options?.channelClosed?.aborted) return settle(failure);
        undeliverable(`No queue has that name, and it failed as exchange/key: ${messageOf(failure)}`);
      });
    });
  }

  cancel(posted: Posted, error?: unknown): void {
    this.sink.cancel(posted, error);
  }

  checkRoom(): void {
    this.sink.checkRoom();
  }
}
