import type { BrokerError } from '../../core/transport/broker-error.js';
import type { Channel, ChannelListener, Connection, ConnectionListener } from '../../core/transport/transport.js';
import { type BrokerParts, type ChannelOwner, MemoryChannel } from './memory-channel.js';
import { clearInterval, LONGEST_TIMER, setInterval } from './real-time.js';

/** A connection to the in-process broker. While it is open it keeps the process alive, as a socket would. */
export class MemoryConnection implements Connection, ChannelOwner {
  private readonly channels = new Set<MemoryChannel>();
  private readonly keepAlive = setInterval(() => undefined, LONGEST_TIMER);
  private ended: Error | undefined;

  constructor(
    private readonly broker: BrokerParts,
    readonly username: string,
    private readonly listener: ConnectionListener,
  ) {}

  async openChannel(listener: ChannelListener, confirm = false): Promise<Channel> {
    await this.broker.scheduler.next();
    if (this.ended) throw this.ended;
    const channel = new MemoryChannel(this.broker, this, listener, confirm);
    this.channels.add(channel);
    return channel;
  }

  close(): Promise<void> {
    this.destroy();
    return this.broker.scheduler.next();
  }

  destroy(): void {
    if (this.ended) return;
    const reason = new Error('The connection is closed.');
    this.end(reason, (channel) => channel.abandon(reason));
  }

  fail(error: BrokerError): void {
    this.end(error, (channel) => channel.end(error));
    this.broker.scheduler.defer(() => this.listener.lost(error));
  }

  forget(channel: MemoryChannel): void {
    this.channels.delete(channel);
  }

  private end(reason: Error, endChannel: (channel: MemoryChannel) => void): void {
    this.ended = reason;
    clearInterval(this.keepAlive);
    // Otherwise one channel's deliveries would go to the next, and be counted against the delivery limit twice.
    for (const channel of this.channels) channel.stopConsuming();
    for (const channel of this.channels) endChannel(channel);
    this.broker.host.deleteExclusiveQueues(this);
  }
}
