import { PublishGroup, type GroupHost } from './publish-group.js';
import { addressOf, destinationOf, type PendingPublish } from './pending-publish.js';

/** The most groups of one publisher. Single routing keys may take a quarter, which leaves room for other destinations. */
const MOST_GROUPS = 64;

/**
 * Says which group a publish takes. Normally there is one, so all publishes keep their order. A destination (an exchange,
 * or a queue that is sent to) leaves that main group while it is stalled, and a routing key can leave its exchange's group
 * in the same way.
 */
export class GroupTable {
  main: PublishGroup;
  readonly all = new Set<PublishGroup>();
  /** By destination or address. */
  private readonly routes = new Map<string, PublishGroup>();
  /** Groups out of use whose channel stays open, because replies may still arrive on it. */
  private readonly spare: PublishGroup[] = [];

  constructor(private readonly host: GroupHost) {
    this.main = this.add();
  }

  /** Whether some destination has left the main group. */
  get isSplit(): boolean {
    return this.routes.size > 0;
  }

  find(publish: PendingPublish): PublishGroup {
    if (this.routes.size === 0) return this.main;
    return this.routes.get(addressOf(publish)) ?? this.routes.get(destinationOf(publish)) ?? this.main;
  }

  /** Whether `split` would give some other traffic a group of its own. */
  canSplit(group: PublishGroup, stalled: readonly PendingPublish[]): boolean {
    const most = Math.min(MOST_GROUPS, (this.host.session()?.publishing.channelLimit ?? Infinity) / 2);
    if (group === this.main) return this.all.size < most;
    const keys = new Set(stalled.map(addressOf));
    return this.all.size < most / 4 && this.routesTo(group).some((key) => !keys.has(key));
  }

  /**
   * Leaves `group`, with its channel and any step that hangs, to the destinations of `stalled`. Its other traffic moves to
   * a new group, which this returns. With `resend`, so does what that traffic has in flight.
   */
  split(group: PublishGroup, stalled: readonly PendingPublish[], resend: boolean): PublishGroup {
    const rest = this.add();
    const keyOf = group === this.main ? destinationOf : addressOf;
    if (group === this.main) this.main = rest;
    for (const key of this.routesTo(group)) this.routes.set(key, rest);
    for (const publish of stalled) this.routes.set(keyOf(publish), group);

    const moves = (publish: PendingPublish): boolean => this.find(publish) !== group;
    rest.waiting.unshiftAll(group.waiting.extract(moves));
    rest.requeue([...group.nacked.extract(moves), ...((resend && group.channel?.withdraw(moves)) || [])]);
    return rest;
  }

  /** Whether `group` may be merged. An exchange stays apart while one of its keys does, as more of them may stall. */
  canMerge(group: PublishGroup): boolean {
    if (group === this.main) return false;
    const own = new Set(this.routesTo(group));
    for (const [key, other] of this.routes) {
      if (other !== group && own.has(key.slice(0, key.indexOf('\0') + 1))) return false;
    }
    return true;
  }

  /** Ends a group that has nothing in flight. What waits in it goes back to where it came from. */
  merge(group: PublishGroup): void {
    for (const key of this.routesTo(group)) this.routes.delete(key);
    this.all.delete(group);
    for (const publish of group.waiting.drain()) this.find(publish).waiting.push(publish);
    group.paused = false;
    if (this.host.hooks) this.spare.push(group);
    else void group.channel?.close();
  }

  /** Closes every channel, without waiting for the broker. */
  close(): void {
    for (const group of [...this.all, ...this.spare]) void group.channel?.close();
  }

  private add(): PublishGroup {
    const group = this.spare.pop() ?? new PublishGroup(this.host);
    this.all.add(group);
    return group;
  }

  private routesTo(group: PublishGroup): string[] {
    return [...this.routes].filter(([, target]) => target === group).map(([key]) => key);
  }
}
