import type { Session } from '../../connection/session.js';
import { sleep } from '../../util/async.js';
import { describeAddress } from '../failures.js';
import type { Lane, LaneHost } from './lane.js';
import type { LaneTable } from './lane-table.js';
import { isWanted, type PendingPublish } from './pending-publish.js';
import { ANSWER_TIME } from './publishing-connection.js';

/** A lane is stalled when its oldest publish has had no answer for a quarter of `publishTimeout`, within these bounds. */
const STALLED_AFTER = { least: 500, most: 2000 } as const;

/** What is known of one lane's progress. */
interface Progress {
  oldest: PendingPublish | undefined;
  /** Milliseconds for which that has been the oldest. */
  age: number;
  /** The lane was left to stalled destinations, and has not recovered. */
  isolated: boolean;
  /** It has recovered, and sends nothing more until it is merged. */
  merging: boolean;
  examining: boolean;
  /** A channel that was given up is still closing. */
  closing: boolean;
}

/**
 * Keeps a queue that confirms nothing, such as a quorum queue without a majority, from holding up other destinations.
 * It splits a stalled lane, and merges it again when the broker confirms. It runs on the publisher's timer, and costs
 * nothing per message.
 */
export class StallWatch {
  private readonly progress = new WeakMap<Lane, Progress>();
  private readonly stalledAfter: number;

  /** `onChange` is called with each lane that was isolated, or took publishes from one that was. */
  constructor(
    private readonly host: LaneHost,
    private readonly lanes: LaneTable,
    private readonly onChange: (lane: Lane) => void,
  ) {
    const { least, most } = STALLED_AFTER;
    this.stalledAfter = Math.min(Math.max(host.context.settings.publishTimeout / 4, least), most);
  }

  /** Whether the lane serves only destinations that are stalled. */
  isIsolated(lane: Lane): boolean {
    return lane !== this.lanes.main && this.progressOf(lane).isolated;
  }

  /** Call every `interval` milliseconds. Time is counted in calls, so a blocked event loop is not taken for a stall. */
  check(interval: number): void {
    const session = this.host.session();
    for (const lane of [...this.lanes.all]) {
      const progress = this.progressOf(lane);
      if (progress.examining) continue;
      const previous = progress.oldest;
      const oldest = (progress.oldest = oldestOf(lane));
      progress.age = session && oldest && oldest === previous ? progress.age + interval : 0;
      if (!oldest || (previous?.answered && oldest !== previous)) this.recovered(lane, progress);
      if (progress.merging && !lane.busy && !lane.channel?.oldest && lane.nacked.size === 0) this.merge(lane);
      // Splitting an exchange by its keys gives up their order, so that waits longer.
      else if (session && progress.age >= this.stalledAfter * (progress.isolated ? 2 : 1))
        void this.examine(session, lane, progress);
    }
  }

  /** Leaves `lane` to the destinations of `stalled`, and lets all others go on without it. */
  isolate(lane: Lane, stalled: readonly PendingPublish[], resend: boolean): void {
    const rest = this.lanes.split(lane, stalled, resend);
    this.progressOf(lane).isolated = true;
    this.onChange(lane);
    this.onChange(rest);
    rest.sendWaiting();
  }

  private recovered(lane: Lane, progress: Progress): void {
    progress.isolated = false;
    if (lane.channel) lane.channel.isStalled = false;
    if (this.lanes.canMerge(lane)) lane.paused = progress.merging = true;
  }

  private merge(lane: Lane): void {
    this.progress.delete(lane);
    this.lanes.merge(lane);
    for (const other of this.lanes.all) other.sendWaiting();
  }

  private async examine(session: Session, lane: Lane, progress: Progress): Promise<void> {
    const { channel } = lane;
    const isUnchanged = (): boolean =>
      this.host.session() === session && lane.channel === channel && oldestOf(lane) === progress.oldest;
    progress.examining = true;
    // While the whole broker or the link stands still, no destination is to blame.
    await session.ping();
    if (channel && isUnchanged()) {
      channel.isStalled = channel.oldest !== undefined;
      // After this pause, whatever the broker has read and not confirmed is stalled too.
      lane.paused = true;
      const [wasRead] = await Promise.all([channel.isRead(), sleep(ANSWER_TIME, session.ended)]);
      if (isUnchanged()) this.relieve(lane, progress, wasRead);
    }
    lane.paused = progress.merging = progress.examining = false;
    progress.age = 0;
    lane.sendWaiting();
  }

  private relieve(lane: Lane, progress: Progress, wasRead: boolean): void {
    const { context, hooks } = this.host;
    const channel = lane.channel!;
    const inFlight = channel.unconfirmed();
    // If the broker has stopped reading the channel, only the oldest publish is known to be the cause.
    const stalled = wasRead ? [...inFlight] : inFlight.slice(0, 1);
    if (lane.declaring && (wasRead || stalled.length === 0)) stalled.push(lane.declaring);
    if (stalled.length === 0) return;
    if (lane === this.lanes.main) {
      context.log.warn(
        'stalled destinations',
        `The broker does not confirm publishes for ${describeAddress(stalled[0]!.message)}; a quorum queue may have lost its majority. Other destinations go on.`,
      );
    }
    // A request must not be sent twice, and the channel that its reply is due on must stay open.
    if (this.lanes.canSplit(lane, stalled)) return this.isolate(lane, stalled, !wasRead && !hooks);
    progress.isolated = true;
    this.onChange(lane);
    if (hooks || progress.closing || inFlight.length === 0 || inFlight.some(isWanted)) return;
    // Nobody waits for these confirms any more, and they may never come.
    lane.channel = undefined;
    progress.closing = true;
    void channel.close().then(() => (progress.closing = false));
  }

  private progressOf(lane: Lane): Progress {
    let progress = this.progress.get(lane);
    if (!progress) {
      progress = { oldest: undefined, age: 0, isolated: false, merging: false, examining: false, closing: false };
      this.progress.set(lane, progress);
    }
    return progress;
  }
}

function oldestOf(lane: Lane): PendingPublish | undefined {
  return lane.channel?.oldest ?? lane.nacked.peek() ?? lane.declaring ?? lane.waiting.peek();
}
