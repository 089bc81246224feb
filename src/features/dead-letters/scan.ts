import type { Connection } from '../../core/transport/transport.js';
import type { Incoming } from '../../core/transport/wire.js';
import { BrowseChannel } from './browse-channel.js';

/** The most messages that are asked for at once, before their sizes can be known. */
const MOST_AT_ONCE = 256;
/** An ack costs the broker a step for each older message that its channel holds, so channels share the load. */
const HELD_PER_CHANNEL = 1024;
const MOST_CHANNELS = 256;

/** Messages in their order, and the channel that holds them. */
interface Batch {
  readonly messages: readonly Incoming[];
  readonly channel: BrowseChannel;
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

  /** A batch has at most `batchBytes` of bodies, or one message. */
  constructor(
    private readonly connection: Connection,
    private readonly queue: string,
    private readonly batchBytes: number,
  ) {}

  /** Messages that arrive meanwhile are left out, so a replay ends even if all of it fails again. */
  async *batches(): AsyncGenerator<Batch, undefined> {
    this.total = await (await this.channel()).depth();
    for (let left = this.total; left > 0;) {
      const { messages, channel } = await this.take(left);
      if (messages.length === 0) return;
      left -= messages.length;
      for (const part of split(messages, this.batchBytes)) yield { messages: part, channel };
    }
  }

  /**
   * Gives back all that was not removed, in its order. A quorum queue puts a requeued message behind those that were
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

  private async take(most: number): Promise<{ messages: Incoming[]; channel: BrowseChannel }> {
    const channel = await this.channel();
    const messages = await channel.take(Math.min(most, this.atOnce));
    const largest = Math.max(1, ...messages.map(({ body }) => body.length));
    this.atOnce = Math.min(this.atOnce * 4, Math.ceil(this.batchBytes / largest), MOST_AT_ONCE);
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
