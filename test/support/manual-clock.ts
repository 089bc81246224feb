import type { Clock } from '../../src/core/util/clock.js';

/** A clock that moves only when told to, and calls back synchronously. */
export class ManualClock implements Clock {
  private time = 0;
  private readonly timers = new Set<{ at: number; callback: () => void }>();

  get pending(): number {
    return this.timers.size;
  }

  now(): number {
    return this.time;
  }

  after(ms: number, callback: () => void): () => void {
    const timer = { at: this.time + ms, callback };
    this.timers.add(timer);
    return () => void this.timers.delete(timer);
  }

  advance(ms: number): void {
    this.time += ms;
    for (const timer of this.timers) if (timer.at <= this.time && this.timers.delete(timer)) timer.callback();
  }
}
