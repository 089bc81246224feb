import { PublishRefusedError, UnroutableError } from '../../core/errors.js';
import { Header } from '../../core/message/headers.js';
import type { Posted, SendOptions, Settle, Sink } from '../../core/publisher/sink/sink.js';
import type { Outgoing } from '../../core/transport/wire.js';
import { ForeignMessageError, outOfChain } from './chain.js';
import { isAccountDueQueue } from './delay-chain.js';

/**
 * The sink for replaying dead letters. An account's relay would refuse a letter that another account sends back to its
 * due queue. So such a letter goes straight to its destination, with the permissions of whoever replays it.
 */
export class ReplaySink implements Sink {
  constructor(private readonly sink: Sink & { readonly idle: boolean }) {}

  /** Whether nothing waits for the broker. */
  get idle(): boolean {
    return this.sink.idle;
  }

  post(copy: Outgoing, settle: Settle, options?: SendOptions): Posted {
    const isDue = copy.exchange === '' && isAccountDueQueue(copy.routingKey);
    const isForeign = copy.original?.headers?.[Header.errorName] === ForeignMessageError.NAME;
    const delayed = isDue && !isForeign ? outOfChain(copy) : undefined;
    if (!delayed) return this.sink.post(copy, settle, options);
    // As a refusal, a missing destination keeps only this letter from being replayed.
    const settled: Settle = (cause) =>
      settle(cause instanceof UnroutableError ? new PublishRefusedError('invalid', cause.message, { cause }) : cause);
    return this.sink.post(delayed.message, settled, options);
  }

  cancel(posted: Posted, error?: unknown): void {
    this.sink.cancel(posted, error);
  }

  checkRoom(): void {
    this.sink.checkRoom();
  }
}
