import { Lane, type LaneHost } from './lane.js';
import { addressOf, destinationOf, type PendingPublish } from './pending-publish.js';

/** The most lanes of one publisher. Single routing keys may take a quarter, which leaves room for other destinations. */
const MOST_LANES = 64;

/**
 * Says which lane a publish takes. Normally there is one, so all publishes keep their order. A destination (an exchange,
 * or a queue that is sent to) leaves that main lane while it is stalled, and a routing key can leave its exchange's lane
 * in the same way.
 */
export class LaneTable {
  main: Lane;
  readonly all = new Set<Lane>();
  /** By destination or address. */
  private readonly routes = new Map<string, Lane>();
  /** Lanes out of use whose channel stays open, because replies may still arrive on it. */
  private readonly spare: Lane[] = [];

  constructor(private readonly host: LaneHost) {
    this.main = this.add();
  }

  /** Whether some destination has left the main lane. */
  get isSplit(): boolean {
    return this.routes.size > 0;
  }

  find(publish: PendingPublish): Lane {
    if (this.routes.size === 0) return this.main;
    return this.routes.get(addressOf(publish)) ?? this.routes.get(destinationOf(publish)) ?? this.main;
  }

  /** Whether `split` would give some other traffic a lane of its own. */
  canSplit(lane: Lane, stalled: readonly PendingPublish[]): boolean {
    const most = Math.min(MOST_LANES, (this.host.session()?.publishing.channelLimit ?? Infinity) / 2);
    if (lane === this.main) return this.all.size < most;
    const keys = new Set(stalled.map(addressOf));
    return this.all.size < most / 4 && this.routesTo(lane).some((key) => !keys.has(key));
  }

  /**
   * Leaves `lane`, with its channel and any step that hangs, to the destinations of `stalled`. Its other traffic moves to
   * a new lane, which this returns. With `resend`, so does what that traffic has in flight.
   */
  split(lane: Lane, stalled: readonly PendingPublish[], resend: boolean): Lane {
    const rest = this.add();
    const keyOf = lane === this.main ? destinationOf : addressOf;
    if (lane === this.main) this.main = rest;
    for (const key of this.routesTo(lane)) this.routes.set(key, rest);
    for (const publish of stalled) this.routes.set(keyOf(publish), lane);

    const moves = (publish: PendingPublish): boolean => this.find(publish) !== lane;
    rest.waiting.unshiftAll(lane.waiting.extract(moves));
    rest.requeue([...lane.nacked.extract(moves), ...((resend && lane.channel?.withdraw(moves)) || [])]);
    return rest;
  }

  /** Whether `lane` may be merged. An exchange stays apart while one of its keys does, as more of them may stall. */
  canMerge(lane: Lane): boolean {
    if (lane === this.main) return false;
    const own = new Set(this.routesTo(lane));
    for (const [key, other] of this.routes) {
      if (other !== lane && own.has(key.slice(0, key.indexOf('\0') + 1))) return false;
    }
    return true;
  }

  /** Ends a lane that has nothing in flight. What waits in it goes back to where it came from. */
  merge(lane: Lane): void {
    for (const key of this.routesTo(lane)) this.routes.delete(key);
    this.all.delete(lane);
    for (const publish of lane.waiting.drain()) this.find(publish).waiting.push(publish);
    lane.paused = false;
    if (this.host.hooks) this.spare.push(lane);
    else void lane.channel?.close();
  }

  /** Closes every channel, without waiting for the broker. */
  close(): void {
    for (const lane of [...this.all, ...this.spare]) void lane.channel?.close();
  }

  private add(): Lane {
    const lane = this.spare.pop() ?? new Lane(this.host);
    this.all.add(lane);
    return lane;
  }

  private routesTo(lane: Lane): string[] {
    return [...this.routes].filter(([, target]) => target === lane).map(([key]) => key);
  }
}
