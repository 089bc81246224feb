import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { hostname } from 'node:os';
import { BrokerError } from '../transport/broker-error.js';
import type { Channel, Connection, Endpoint, Transport } from '../transport/transport.js';
import { EventLoopWatch } from './event-loop-watch.js';

/**
 * The two connections to one node, which live and die together. In an alarm the broker stops reading a connection
 * that publishes, so acks and declarations go on the other one.
 */
export class Session {
  readonly id = randomBytes(8).toString('hex');
  /** For consuming and declaring. */
  control!: Connection;
  publishing!: Connection;
  /** Why the broker takes no publishes, while it does not. */
  blocked: string | undefined;
  /** Called when `blocked` changes. */
  onBlocked?: () => void;
  private readonly ending = new AbortController();
  private eventLoop: EventLoopWatch | undefined;
  private lostToBlock = false;

  private constructor(readonly endpoint: Endpoint) {
    setMaxListeners(0, this.ending.signal);
  }

  /** Opens both connections, or neither. */
  static async open(transport: Transport, endpoint: Endpoint, name: string, signal: AbortSignal): Promise<Session> {
    const session = new Session(endpoint);
    const connect = (role: string): Promise<Connection> =>
      transport.connect(
        endpoint,
        `warren ${name} ${role} (${hostname()}, pid ${process.pid})`,
        {
          lost: (error) => session.lost(error),
          blocked: (reason) => {
            if (role !== 'publishing') return;
            session.blocked = reason;
            session.onBlocked?.();
          },
        },
        signal,
      );
    try {
      const outcomes = await Promise.allSettled([
        connect('consuming').then((connection) => (session.control = connection)),
        connect('publishing').then((connection) => (session.publishing = connection)),
      ]);
      for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
      session.ended.throwIfAborted();
      session.eventLoop = new EventLoopWatch((session.control.heartbeat ?? 0) * 1000);
      return session;
    } catch (error) {
      session.destroy(error as Error);
      throw error;
    }
  }

  /** Aborts, with the cause as its reason, when the session is over. */
  get ended(): AbortSignal {
    return this.ending.signal;
  }

  /**
   * Whether a blocked event loop has cost this session its connections. After a block of three heartbeat timeouts that
   * is certain, so this is true at once, even in the turn in which the block ends. The broker may or may not close a
   * connection over a shorter block; this then turns true just before `ended` aborts. Once true, it stays true.
   */
  wasBlockedPastHeartbeat(): boolean {
    return this.lostToBlock || this.eventLoop?.sawFatalBlock === true;
  }

  /** Runs `work` on a channel of its own, so that a channel error disturbs nothing else. */
  async withChannel<T>(work: (channel: Channel) => Promise<T>): Promise<T> {
    const channel = await this.control.openChannel({});
    try {
      return await work(channel);
    } finally {
      await channel.close();
    }
  }

  /** Closes both connections politely, in bounded time. */
  async close(): Promise<void> {
    this.eventLoop?.stop();
    this.ending.abort(new Error('The app is shutting down.'));
    await Promise.all([this.control.close(), this.publishing.close()]);
  }

  destroy(cause: Error): void {
    this.eventLoop?.stop();
    this.ending.abort(cause);
    this.control?.destroy();
    this.publishing?.destroy();
  }

  private lost(cause: Error): void {
    // The broker gives no reason when it closes a connection over missed heartbeats.
    const block = this.ended.aborted || cause instanceof BrokerError ? undefined : this.eventLoop?.explainLoss();
    this.lostToBlock ||= block !== undefined;
    this.destroy(block === undefined ? cause : new Error(block, { cause }));
  }
}
