import type { Connector } from '../connection/connector.js';
import type { Context } from '../context.js';
import { ConnectionError, PublishRefusedError, RpcTimeoutError } from '../errors.js';
import { describeAddress } from '../publishing/failures.js';
import { Outbox } from '../publishing/outbox.js';
import type { Parcel, Terms } from '../publishing/parcel.js';
import { DIRECT_REPLY_TO, type Incoming, type Outgoing } from '../transport/wire.js';
import { ignore } from '../util/async.js';
import { formatDuration } from '../util/duration.js';
import { messageOf } from '../util/text.js';

/** Called once: with the reply, or with why there is none. */
type OnReply = (reply: Incoming | undefined, error?: unknown) => void;

interface Call {
  onReply: OnReply;
  cancelTimeout: () => void;
  parcel: Parcel | undefined;
}

/**
 * One channel on which requests leave and their replies arrive, by direct reply-to. The reply address dies with the
 * channel, so a request that was already sent then fails, and is never sent again: it may have been handled.
 */
export class ReplyLine {
  private readonly outbox: Outbox;
  private readonly calls = new Map<string, Call>();

  constructor(
    private readonly context: Context,
    private readonly connector: Connector,
  ) {
    this.outbox = new Outbox(context, connector, Infinity, 'stored', {
      opened: (channel) => channel.consume(DIRECT_REPLY_TO, 'replies', true),
      delivered: (reply) => this.end(reply.properties.correlationId ?? '', reply),
      broke: (cause) => {
        const text = `The connection was lost before the reply came (${messageOf(cause)}). The request may or may not have been handled.`;
        for (const [id, { parcel }] of this.calls)
          if (parcel?.sent) this.end(id, undefined, new ConnectionError(text, { cause }));
      },
    });
  }

  get idle(): boolean {
    return this.calls.size === 0;
  }

  /** Sends a request, which carries a `correlationId` that no other has. */
  call(request: Outgoing, timeout: number, terms: Terms | undefined, onReply: OnReply): void {
    const id = request.properties.correlationId!;
    const cancelTimeout = this.context.clock.after(timeout, () => {
      const cause = call.parcel?.sent
        ? 'Check that a responder with @Reply is running, or raise the timeout.'
        : `It was never sent: ${this.connector.session ? 'the broker takes no publishes.' : this.connector.problem}`;
      this.end(
        id,
        undefined,
        new RpcTimeoutError(`No reply within ${formatDuration(timeout)} from ${describeAddress(request)}. ${cause}`),
      );
    });
    const call: Call = { onReply, cancelTimeout, parcel: undefined };
    this.calls.set(id, call);
    call.parcel = this.outbox.post(request, (error) => error !== undefined && this.end(id, undefined, error), terms);
  }

  /** Ends a call, unless it has ended. A late reply finds none, and is ignored. */
  end(id: string, reply: Incoming | undefined, error?: unknown): void {
    const call = this.calls.get(id);
    if (!call) return;
    const { onReply, cancelTimeout, parcel } = call;
    this.calls.delete(id);
    // The tables that a busy Map discards still point at their entries. Emptied, a call keeps no payload from dying young.
    call.onReply = call.cancelTimeout = ignore;
    call.parcel = undefined;
    cancelTimeout();
    if (parcel) this.outbox.finish(parcel);
    onReply(reply, error);
  }

  /** Fails every call that is still open. */
  async close(): Promise<void> {
    for (const [id, { parcel }] of this.calls) {
      const error = parcel?.sent
        ? new ConnectionError('The app closed before the reply came. The request may or may not have been handled.')
        : new PublishRefusedError('closed', 'The app closed before the request was sent.');
      this.end(id, undefined, error);
    }
    await this.outbox.close(0);
  }
}
