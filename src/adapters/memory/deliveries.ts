import type { Entry } from './backlog.js';
import { preconditionFailed } from './channel-errors.js';
import type { Queue } from './queue.js';

/** A delivery that waits for its ack. */
export interface Unacked {
  readonly queue: Queue;
  readonly entry: Entry;
  /** Frees its place in the consumer's prefetch. */
  readonly release?: () => void;
}

/** How a client settles a delivery. */
export type Verdict = 'ack' | 'requeue' | 'discard';

/** One channel's delivery tags, and the deliveries that it has not settled. */
export class Deliveries {
  private readonly unacked = new Map<number, Unacked>();
  private lastTag = 0;
  /** No tag up to this one is outstanding, so a multiple ack never walks over the same tag twice. */
  private settledUpTo = 0;

  /** Gives out the next tag. A delivery that needs no ack passes nothing. */
  add(unacked?: Unacked): number {
    this.lastTag++;
    if (unacked) this.unacked.set(this.lastTag, unacked);
    return this.lastTag;
  }

  /** With `multiple`, tag 0 means all. Throws a `BrokerError` for any other tag that is not outstanding. */
  settle(tag: number, multiple: boolean, verdict: Verdict): void {
    const all = multiple && tag === 0;
    if (!all && !this.unacked.has(tag)) throw preconditionFailed(`unknown delivery tag ${tag}`);
    const first = multiple ? this.settledUpTo + 1 : tag;
    const last = all ? this.lastTag : tag;
    if (first === this.settledUpTo + 1) this.settledUpTo = last;

    const queues = new Set<Queue>();
    for (let next = first; next <= last; next++) {
      const delivery = this.unacked.get(next);
      if (!delivery) continue;
      this.unacked.delete(next);
      if (verdict === 'requeue') delivery.queue.requeue(delivery.entry);
      if (verdict === 'discard') delivery.queue.discard(delivery.entry);
      delivery.release?.();
      queues.add(delivery.queue);
    }
    for (const queue of queues) queue.dispatch();
  }
}
