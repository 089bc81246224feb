import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { hostname } from 'node:os';
import type { Credentials } from '../settings.js';
import { BrokerError } from '../transport/broker-error.js';
import type { Channel, Connection, Endpoint, Transport } from '../transport/transport.js';
import { ignore, systemClock, within } from '../util/async.js';
import { EventLoopWatch } from './event-loop-watch.js';
import { expiryOf } from './login.js';

/** A broker that sends no byte for this many seconds, although it owes an answer, counts as unreachable. */
const SILENT_SECONDS = 10;
/** A token's expiry is in whole seconds, and clocks differ a little. In milliseconds. */
const EXPIRY_MARGIN = 1000;

/**
 * The two connections to one node. When either is lost, the session ends. In an alarm the broker stops reading a
 * connection that publishes, so acks and declarations go on the other one.
 */
export class Session {
  readonly id = randomBytes(8).toString('hex');
  /** For consuming and declaring. */
  control!: Connection;
  /** `replacePublishing` changes it. */
  publishing!: Connection;
  /** Why the broker takes no publishes, while it does not. */
  blocked: string | undefined;
  /** Called when `blocked` changes. */
  onBlocked?: () => void;
  /** When the token expires, in milliseconds since 1970, or `Infinity` if the password does not say. */
  loginExpiresAt: number;
  private readonly ending = new AbortController();
  private eventLoop: EventLoopWatch | undefined;
  private lostToBlock = false;
  private pinging: Promise<void> | undefined;

  private constructor(
    private readonly transport: Transport,
    /** The node, with the latest login. */
    public endpoint: Endpoint,
    private readonly name: string,
  ) {
    setMaxListeners(0, this.ending.signal);
    this.loginExpiresAt = expiryOf(endpoint.password, systemClock.now());
  }

  /** Opens both connections, or neither. */
  static async open(transport: Transport, endpoint: Endpoint, name: string, signal: AbortSignal): Promise<Session> {
    const session = new Session(transport, endpoint, name);
    try {
      const outcomes = await Promise.allSettled([
        session.connect('consuming', signal).then((connection) => (session.control = connection)),
        session.connect('publishing', signal).then((connection) => (session.publishing = connection)),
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

  /**
   * Resolves when the broker has answered a call, or the session has ended. If neither connection receives a byte
   * meanwhile, the link is silent, and this ends the session long before a heartbeat would.
   */
  ping(): Promise<void> {
    return (this.pinging ??= this.awaitAnswer().finally(() => (this.pinging = undefined)));
  }

  /** Gives both connections a new token, which keeps their channels and deliveries. */
  renewLogin(login: Credentials): void {
    this.endpoint = { ...this.endpoint, ...login };
    this.loginExpiresAt = expiryOf(login.password, systemClock.now());
    this.control.updateSecret?.(login.password);
    this.publishing.updateSecret?.(login.password);
  }

  /** Opens another publishing connection and drops the present one. Consumers keep their deliveries. Never rejects. */
  async replacePublishing(): Promise<void> {
    const { password } = this.endpoint;
    try {
      const fresh = await this.connect('publishing', this.ended);
      if (this.ended.aborted) return fresh.destroy();
      if (password !== this.endpoint.password) fresh.updateSecret?.(this.endpoint.password);
      const old = this.publishing;
      this.publishing = fresh;
      old.destroy();
      if (this.blocked !== undefined) this.setBlocked(undefined);
    } catch (error) {
      this.destroy(error as Error);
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

  private connect(role: 'consuming' | 'publishing', signal: AbortSignal): Promise<Connection> {
    return this.transport.connect(
      this.endpoint,
      `warren ${this.name} ${role} (${hostname()}, pid ${process.pid})`,
      {
        lost: (error) => this.lost(error),
        blocked: (reason) => role === 'publishing' && this.setBlocked(reason),
        hasLoginExpired: () => systemClock.now() >= this.loginExpiresAt - EXPIRY_MARGIN,
      },
      signal,
    );
  }

  private setBlocked(reason: string | undefined): void {
    this.blocked = reason;
    this.onBlocked?.();
  }

  private lost(cause: Error): void {
    // The broker gives no reason when it closes a connection over missed heartbeats.
    const block = this.ended.aborted || cause instanceof BrokerError ? undefined : this.eventLoop?.explainLoss();
    this.lostToBlock ||= block !== undefined;
    this.destroy(block === undefined ? cause : new Error(block, { cause }));
  }

  /** It counts waits of a second, and not elapsed time, so that a blocked event loop is not taken for silence. */
  private async awaitAnswer(): Promise<void> {
    const answer = this.withChannel(() => Promise.resolve()).catch(ignore);
    const received = (): number => (this.control.bytesReceived ?? 0) + (this.publishing.bytesReceived ?? 0);
    for (let silent = 0, before = received(); !(await within(1000, answer)); before = received()) {
      silent = received() === before ? silent + 1 : 0;
      // Whoever turns heartbeats off wants no connection dropped over silence.
      if (silent < SILENT_SECONDS || !this.control.heartbeat) continue;
      return this.destroy(new Error(`The broker sent nothing for ${SILENT_SECONDS}s, although it owed an answer.`));
    }
  }
}
