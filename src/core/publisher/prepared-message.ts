import type { Prerequisite } from '../connection/topology-manager.js';
import type { MessageProperties, Outgoing } from '../transport/wire.js';
import { type SendOptions, type Settle, settling, type Sink } from './sink/sink.js';

/** Why a message is sent: on its own, to ask for a reply, or as that reply. */
export type MessageKind = 'publish' | 'request' | 'reply';

/** Where a message goes, and what stores it. */
export interface Route {
  readonly kind: MessageKind;
  readonly exchange: string;
  readonly routingKey: string;
  readonly needs?: Prerequisite;
  readonly sink: Sink;
}

/** A message in the publish pipeline, whose steps may change it. After the last step it is ready to be sent. */
export class PreparedMessage implements Outgoing {
  readonly kind: MessageKind;
  exchange: string;
  routingKey: string;
  needs: Prerequisite | undefined;
  sink: Sink;
  original: MessageProperties | undefined = undefined;
  /** A step sets this to hear the message's first outcome. */
  onSettled: Settle | undefined = undefined;

  constructor(
    route: Route,
    public mandatory: boolean,
    public properties: MessageProperties,
    readonly body: Buffer,
  ) {
    this.kind = route.kind;
    this.exchange = route.exchange;
    this.routingKey = route.routingKey;
    this.needs = route.needs;
    this.sink = route.sink;
  }

  /** Resolves when the message is stored. After a failure it may be sent again. */
  send(options?: SendOptions): Promise<void> {
    return new Promise((resolve) => {
      this.post(settling(resolve), options);
    });
  }

  /** Like `send`, with a callback. Aborting `signal` stops the wait. Returns the bytes that the message takes up. */
  post(settle: Settle, options?: SendOptions, signal?: AbortSignal): number {
    const { sink, needs } = this;
    const all = needs ? { ...options, needs } : options;
    if (!signal && !this.onSettled) return sink.post(this, settle, all).bytes;

    const abort = (): void => sink.cancel(posted, signal!.reason);
    signal?.addEventListener('abort', abort);
    const posted = sink.post(
      this,
      (error) => {
        signal?.removeEventListener('abort', abort);
        this.settled(error);
        settle(error);
      },
      all,
    );
    return posted.bytes;
  }

  /** Tells the steps of the outcome. `post` does this itself. */
  settled(error?: unknown): void {
    const { onSettled } = this;
    this.onSettled = undefined;
    onSettled?.(error);
  }
}
