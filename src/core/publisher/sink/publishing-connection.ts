import type { Session } from '../../connection/session.js';
import type { Connection } from '../../transport/transport.js';
import { within } from '../../util/async.js';

/** Milliseconds in which a broker that reads the connection answers a call. */
export const ANSWER_TIME = 500;

/** A channel that may keep the broker from reading its connection. */
interface Suspect {
  readonly mayBlockConnection: boolean;
}

/**
 * A publishing connection, as all publishers share it. A channel whose queue confirms nothing gets no more credit from
 * RabbitMQ. Some 200 to 400 messages later the broker stops reading the whole connection, with no notice, and not even
 * closing that channel gets through. Only a new connection helps the other channels then.
 */
export class PublishingConnection {
  private static readonly all = new WeakMap<Connection, PublishingConnection>();
  readonly channels = new Set<Suspect>();
  private replacing: Promise<void> | undefined;

  private constructor(
    private readonly session: Session,
    readonly raw: Connection,
  ) {}

  /** The session's present publishing connection. */
  static of(session: Session): PublishingConnection {
    const raw = session.publishing;
    if (!this.all.has(raw)) this.all.set(raw, new PublishingConnection(session, raw));
    return this.all.get(raw)!;
  }

  /**
   * Resolves with whether a call was answered in time. If not, and a stalled channel other than the caller's `own`
   * explains that, it first replaces the connection. So a connection that holds up nobody else is kept.
   */
  async expectAnswer(call: Promise<unknown>, own?: Suspect): Promise<boolean> {
    if (await within(ANSWER_TIME, call)) return true;
    const isBlocked = [...this.channels].some((channel) => channel !== own && channel.mayBlockConnection);
    if (isBlocked && this.session.blocked === undefined) await (this.replacing ??= this.session.replacePublishing());
    return false;
  }
}
