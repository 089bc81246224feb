import type { Session } from '../../connection/session.js';
import { sleep } from '../../util/async.js';
import { describeAddress } from '../failures.js';
import type { PublishGroup, GroupHost } from './publish-group.js';
import type { GroupTable } from './group-table.js';
import { isWanted, type PendingPublish } from './pending-publish.js';
import { ANSWER_TIME } from './publishing-connection.js';

/** A group is stalled when its oldest publish has had no answer for a quarter of `publishTimeout`, within these bounds. */
const STALLED_AFTER = { least: 500, most: 2000 } as const;

/** What is known of one group's progress. */
interface Progress {
  oldest: PendingPublish | undefined;
  /** Milliseconds for which that has been the oldest. */
  age: number;
  /** The group was left to stalled destinations, and has not recovered. */
  isolated: boolean;
  /** It has recovered, and sends nothing more until it is merged. */
  merging: boolean;
  examining: boolean;
  /** A channel that was given up is still closing. */
  closing: boolean;
}

/**
 * Keeps a queue that confirms nothing, such as a quorum queue without a majority, from holding up other destinations.
 * It splits a stalled group, and merges it again when the broker confirms. It runs on the publisher's timer, and costs
 * nothing per message.
 */
export class StallWatch {
  private readonly progress = new WeakMap<PublishGroup, Progress>();
  private readonly stalledAfter: number;

  /** `onChange` is called with each group that was isolated, or took publishes from one that was. */
  constructor(
    private readonly host: GroupHost,
    private readonly groups: GroupTable,
    private readonly onChange: (group: PublishGroup) => void,
  ) {
    const { least, most } = STALLED_AFTER;
    this.stalledAfter = Math.min(Math.max(host.context.settings.publishTimeout / 4, least), most);
  }

  /** Whether the group serves only destinations that are stalled. */
  isIsolated(group: PublishGroup): boolean {
    return group !== this.groups.main && this.progressOf(group).isolated;
  }

  /** Call every `interval` milliseconds. Time is counted in calls, so a blocked event loop is not taken for a stall. */
  check(interval: number): void {
    const session = this.host.session();
    for (const group of [...this.groups.all]) {
      const progress = this.progressOf(group);
      if (progress.examining) continue;
      const previous = progress.oldest;
      const oldest = (progress.oldest = oldestOf(group));
      progress.age = session && oldest && oldest === previous ? progress.age + interval : 0;
      if (!oldest || (previous?.answered && oldest !== previous)) this.recovered(group, progress);
      if (progress.merging && !group.busy && !group.channel?.oldest && group.nacked.size === 0) this.merge(group);
      // Splitting an exchange by its keys gives up their order, so that waits longer.
      else if (session && progress.age >= this.stalledAfter * (progress.isolated ? 2 : 1))
        void this.examine(session, group, progress);
    }
  }

  /** Leaves `group` to the destinations of `stalled`, and lets all others go on without it. */
  isolate(group: PublishGroup, stalled: readonly PendingPublish[], resend: boolean): void {
    const rest = this.groups.split(group, stalled, resend);
    this.progressOf(group).isolated = true;
    this.onChange(group);
    this.onChange(rest);
    rest.sendWaiting();
  }

  private recovered(group: PublishGroup, progress: Progress): void {
    progress.isolated = false;
    if (group.channel) group.channel.isStalled = false;
    if (this.groups.canMerge(group)) group.paused = progress.merging = true;
  }

  private merge(group: PublishGroup): void {
    this.progress.delete(group);
    this.groups.merge(group);
    for (const other of this.groups.all) other.sendWaiting();
  }

  private async examine(session: Session, group: PublishGroup, progress: Progress): Promise<void> {
    const { channel } = group;
    const isUnchanged = (): boolean =>
      this.host.session() === session && group.channel === channel && oldestOf(group) === progress.oldest;
    progress.examining = true;
    // While the whole broker or the link stands still, no destination is to blame.
    await session.ping();
    if (channel && isUnchanged()) {
      channel.isStalled = channel.oldest !== undefined;
      // After this pause, whatever the broker has read and not confirmed is stalled too.
      group.paused = true;
      const [wasRead] = await Promise.all([channel.isRead(), sleep(ANSWER_TIME, session.ended)]);
      if (isUnchanged()) this.relieve(group, progress, wasRead);
    }
    group.paused = progress.merging = progress.examining = false;
    progress.age = 0;
    group.sendWaiting();
  }

  private relieve(group: PublishGroup, progress: Progress, wasRead: boolean): void {
    const { context, hooks } = this.host;
    const channel = group.channel!;
    const inFlight = channel.unconfirmed();
    // If the broker has stopped reading the channel, only the oldest publish is known to be the cause.
    const stalled = wasRead ? [...inFlight] : inFlight.slice(0, 1);
    if (group.declaring && (wasRead || stalled.length === 0)) stalled.push(group.declaring);
    if (stalled.length === 0) return;
    if (group === this.groups.main) {
      context.log.warn(
        'stalled destinations',
        `The broker does not confirm publishes for ${describeAddress(stalled[0]!.message)}; a quorum queue may have lost its majority. Other destinations go on.`,
      );
    }
    // A request must not be sent twice, and the channel that its reply is due on must stay open.
    if (this.groups.canSplit(group, stalled)) return this.isolate(group, stalled, !wasRead && !hooks);
    progress.isolated = true;
    this.onChange(group);
    if (hooks || progress.closing || inFlight.length === 0 || inFlight.some(isWanted)) return;
    // Nobody waits for these confirms any more, and they may never come.
    group.channel = undefined;
    progress.closing = true;
    void channel.close().then(() => (progress.closing = false));
  }

  private progressOf(group: PublishGroup): Progress {
    let progress = this.progress.get(group);
    if (!progress) {
      progress = { oldest: undefined, age: 0, isolated: false, merging: false, examining: false, closing: false };
      this.progress.set(group, progress);
    }
    return progress;
  }
}

function oldestOf(group: PublishGroup): PendingPublish | undefined {
  return group.channel?.oldest ?? group.nacked.peek() ?? group.declaring ?? group.waiting.peek();
}
