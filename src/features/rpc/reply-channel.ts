import { randomUUID } from 'node:crypto';
import type { Connector } from '../../core/connection/connector.js';
import type { Context } from '../../core/context.js';
import { ConnectionError, PublishRefusedError, RpcTimeoutError } from '../../core/errors.js';
import { describeAddress } from '../../core/publisher/failures.js';
import { ConfirmingPublisher } from '../../core/publisher/sink/confirming-publisher.js';
import type { PreparedMessage } from '../../core/publisher/prepared-message.js';
import type { Posted } from '../../core/publisher/sink/sink.js';
import type { Channel } from '../../core/transport/transport.js';
import { DIRECT_REPLY_TO, type Incoming } from '../../core/transport/wire.js';
import { ignore } from '../../core/util/async.js';
import { formatDuration } from '../../core/util/duration.js';
import { messageOf } from '../../core/util/text.js';

/** Called once: with the reply, or with why there is none. */
type OnReply = (reply: Incoming | undefined, error?: unknown) => void;

interface Call {
  onReply: OnReply;
  cancelTimeout: () => void;
  posted: Posted | undefined;
}

/**
 * One channel on which requests leave and their replies arrive, by direct reply-to. The reply address dies with the
 * channel, so a request that was already sent then fails, and is never sent again: it may have been handled.
 */
export class ReplyChannel {
  /** The sink of this channel's requests. */
  readonly publisher: ConfirmingPublisher;
  private readonly calls = new Map<string, Call>();
  private channel: Channel | undefined;
  private closed = false;

  /** `unmatched` gets each message that is no reply to an open call. */
  constructor(
    private readonly context: Context,
    private readonly connector: Connector,
    unmatched: (message: Incoming) => void,
  ) {
    this.publisher = new ConfirmingPublisher(context, connector, Infinity, 'stored', {
      opened: (channel) => {
        this.channel = channel;
        // LavinMQ makes the reply address from the consumer tag, so no two callers may share one.
        return this.closed ? channel.close() : channel.consume(DIRECT_REPLY_TO, `replies-${randomUUID()}`, true);
      },
      delivered: (reply) => {
        if (!this.end(reply.properties.correlationId ?? '', reply)) unmatched(reply);
      },
      closed: (cause) => {
        const text = `The connection was lost before the reply came (${messageOf(cause)}). The request may or may not have been handled.`;
        for (const [id, { posted }] of this.calls)
          if (posted?.sent) this.end(id, undefined, new ConnectionError(text, { cause }));
      },
    });
  }

  get idle(): boolean {
    return this.calls.size === 0;
  }

  /** Sends a request, which carries a `correlationId` that no other has. */
  call(request: PreparedMessage, timeout: number, onReply: OnReply): void {
    const id = request.properties.correlationId!;
    const cancelTimeout = this.context.clock.after(timeout, () => {
      const cause = call.posted?.sent
        ? 'Check that a responder with @Reply is running, or raise the timeout.'
        : `It was never sent: ${this.connector.session ? 'the broker takes no publishes.' : this.connector.problem}`;
      this.end(
        id,
        undefined,
        new RpcTimeoutError(`No reply within ${formatDuration(timeout)} from ${describeAddress(request)}. ${cause}`),
      );
    });
    const call: Call = { onReply, cancelTimeout, posted: undefined };
    this.calls.set(id, call);
    const { needs } = request;
    call.posted = this.publisher.post(
      request,
      (error) => error !== undefined && this.end(id, undefined, error),
      needs && { needs },
    );
  }

  /** Ends a call, and returns whether it was still open. */
  end(id: string, reply: Incoming | undefined, error?: unknown): boolean {
    const call = this.calls.get(id);
    if (!call) return false;
    const { onReply, cancelTimeout, posted } = call;
    this.calls.delete(id);
    // A busy Map's old tables still point at the call. Clear its references, so that young-generation GC can collect the payload.
    call.onReply = call.cancelTimeout = ignore;
    call.posted = undefined;
    cancelTimeout();
    if (posted) this.publisher.cancel(posted);
    onReply(reply, error);
    return true;
  }

  /** Fails every call that is still open, and closes the channel. */
  async close(): Promise<void> {
    this.closed = true;
    for (const [id, { posted }] of this.calls) {
      const error = posted?.sent
        ? new ConnectionError('The app closed before the reply came. The request may or may not have been handled.')
        : new PublishRefusedError('closed', 'The app closed before the request was sent.');
      this.end(id, undefined, error);
    }
    await this.publisher.close(0);
    // A blocked broker does not answer, and shutdown must not wait for it.
    void this.channel?.close();
  }
}
