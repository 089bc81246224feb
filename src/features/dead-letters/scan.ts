import type { Connection } from '../../core/transport/transport.js';
import type { Incoming } from '../../core/transport/wire.js';
import { type Batch, BrowseChannel } from './browse-channel.js';
import { type Rewriter, wasCounted } from './rewrite.js';

/** The most messages that are asked for at once, before their sizes can be known. */
const MOST_AT_ONCE = 256;
/** An ack costs the broker a step for each older message that its channel holds, so channels share the load. */
const HELD_PER_CHANNEL = 1024;
const MOST_CHANNELS = 256;

/** What a scan needs besides its connection. */
export interface ScanOptions {
  /** A batch has at most this many bytes of bodies, or one message. */
  readonly batchBytes: number;
  /** The number of messages that wait in the queue. Rejects if the queue has no leader. */
  readonly depth: () => Promise<number>;
  /** Resets the delivery counts, if earlier passes have raised them. */
  readonly rewriter?: Rewriter;
}

/**
 * One pass over the messages that a queue has at its start. AMQP cannot browse, so they are taken and held unacked:
 * if the process dies, the broker has them still. Only their tags stay in memory.
 */
export class Scan {
  /** How many messages the pass covers. */
  total = 0;
  private readonly channels: BrowseChannel[] = [];
  private atOnce = 1;
  /** The last message had been requeued before, so more such may follow. */
  private amongRequeued = false;

  constructor(
    private readonly connection: Connection,
    private readonly queue: string,
    private readonly options: ScanOptions,
  ) {}

  /** Whether one of its channels has failed. */
  get failed(): boolean {
    return this.channels.some(({ ended }) => ended.aborted);
  }

  /** Messages that arrive meanwhile are left out, so a replay ends even if all of it fails again. */
  async *batches(): AsyncGenerator<Batch, undefined> {
    const { depth, rewriter } = this.options;
    let left = (this.total = await depth());
    // The head of the queue has been requeued at least as often as any message behind it.
    const head = (await this.read(Math.min(left, 1)).next()).value;
    let held = head ? [head] : [];
    left -= held.length;
    if (held[0]?.messages.some(wasCounted) && (await rewriter?.canPublish())) {
      held = await rewriter!.rewrite(this.read(left, held));
      left = await depth();
    }
    this.total = held.reduce((sum, { messages }) => sum + messages.length, left);
    yield* this.read(left, held);
  }

  /**
   * Requeues all that was not removed, in its order. A quorum queue puts a requeued message behind those that were
   * requeued earlier, so a pass that stopped among such messages must first take the rest of them.
   */
  async finish(): Promise<void> {
    try {
      while (this.amongRequeued && this.channels.some(({ size }) => size > 0)) {
        const left = await this.channels.at(-1)!.depth();
        if (left === 0 || (await this.take(left)).messages.length === 0) break;
      }
      for (const channel of this.channels) await channel.requeueAll();
    } finally {
      await Promise.all(this.channels.map((channel) => channel.close()));
    }
  }

  /** Yields the batches of `held`, which it empties, and then the next `count` messages of the queue. */
  private async *read(count: number, held: Batch[] = []): AsyncGenerator<Batch, undefined> {
    while (held.length > 0) yield held.shift()!;
    for (let left = count; left > 0;) {
      const { messages, channel } = await this.take(left);
      // Another client has taken the rest, unless the queue has lost its leader.
      if (messages.length === 0) return void (await this.options.depth());
      left -= messages.length;
      for (const part of split(messages, this.options.batchBytes)) yield { messages: part, channel };
    }
  }

  private async take(most: number): Promise<{ messages: Incoming[]; channel: BrowseChannel }> {
    const channel = await this.channel();
    const messages = await channel.take(Math.min(most, this.atOnce));
    const largest = Math.max(1, ...messages.map(({ body }) => body.length));
    this.atOnce = Math.min(this.atOnce * 4, Math.ceil(this.options.batchBytes / largest), MOST_AT_ONCE);
    this.amongRequeued = messages.at(-1)?.redelivered ?? false;
    return { messages, channel };
  }

  private async channel(): Promise<BrowseChannel> {
    const last = this.channels.at(-1);
    if (last && last.size < Math.max(HELD_PER_CHANNEL, this.total / MOST_CHANNELS)) return last;
    this.channels.push(await BrowseChannel.open(this.connection, this.queue));
    return this.channels.at(-1)!;
  }
}

/** Empties `messages` as it goes, so that a part which is done can be collected. */
function* split(messages: Incoming[], limit: number): Generator<Incoming[]> {
  while (messages.length > 0) {
    let bytes = 0;
    const end = messages.findIndex(({ body }, index) => (bytes += body.length) > limit && index > 0);
    yield messages.splice(0, end < 0 ? messages.length : end);
  }
}
