import { performance } from 'node:perf_hooks';
import { systemClock } from '../../util/async.js';

/** After a restart, the suspects of all queues arrive within about this many milliseconds. */
const GATHERING_TIME = 100;

/** A message that may have crashed a process. */
interface Suspect {
  readonly queue: string;
  readonly deliveryCount: number;
  run(): Promise<void>;
}

/**
 * Runs one suspect at a time across all queues of an app, because a crash also counts against those of other queues.
 * A turn lasts until the handler returns, or is abandoned after the broker's ack timeout.
 */
export class SuspectQueue {
  private readonly suspects: Suspect[] = [];
  private busy = false;
  private lastRun = -Infinity;

  /** Calls the suspect's `run` when it is its turn. */
  add(suspect: Suspect): void {
    this.suspects.push(suspect);
    if (this.busy) return;
    this.busy = true;
    systemClock.after(performance.now() - this.lastRun > 1000 ? GATHERING_TIME : 0, () => void this.runAll());
  }

  private async runAll(): Promise<void> {
    for (let next; (next = this.suspects.sort(byTurn).shift());) await next.run();
    this.lastRun = performance.now();
    this.busy = false;
  }
}

/**
 * If a poison message crashes the process, later suspects never run. So the highest delivery count goes first, and among
 * equal counts the order is reversed with each crash: a healthy message runs before the poison one in one of any two rounds.
 */
function byTurn(a: Suspect, b: Suspect): number {
  return b.deliveryCount - a.deliveryCount || a.queue.localeCompare(b.queue) * (a.deliveryCount % 2 === 0 ? 1 : -1);
}
