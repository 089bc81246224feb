import type { AckTimeout } from '../ack-timeout.js';
import { MAX_BYTES, type Window } from './window.js';

/** Handlers that take this many milliseconds gain nothing from a buffer that only hides round trips. */
export const SLOW_HANDLER = 500;
/** The window holds at most this share of the broker's ack timeout in work. */
const SHARE_OF_ACK_TIMEOUT = 1 / 4;
/** The weight of the latest message in the averages. */
const WEIGHT = 1 / 8;
/** A few quick messages say little about the next ones. */
const SAMPLES_TO_GROW = 8;

/** A window of a fixed size, for as long as the consumer can finish that much in time and hold it in memory. */
export class BoundedWindow implements Window {
  size: number;
  private samples = 0;
  private duration: number | undefined;
  /** The milliseconds between two messages that finish. */
  private interval = 0;
  private largest = 0;

  constructor(
    readonly floor: number,
    private readonly most: number,
    /** The user did not choose the size: it only hides round trips, which slow handlers have no need of. */
    private readonly isAutomatic: boolean,
    private readonly ackTimeout: AckTimeout,
  ) {
    this.size = most;
  }

  record(milliseconds: number, bytes: number, parallel: number): boolean {
    const weight = this.duration === undefined ? 1 : WEIGHT;
    this.duration = (this.duration ?? 0) * (1 - weight) + milliseconds * weight;
    this.interval = this.interval * (1 - weight) + (milliseconds / parallel) * weight;
    this.largest = Math.max(bytes, this.largest * (1 - WEIGHT));
    const { ideal, size } = this;
    const isTooWide = ideal * 2 <= size;
    const isTooNarrow = ++this.samples >= SAMPLES_TO_GROW && (ideal >= size * 2 || ideal === this.most);
    return (isTooWide || isTooNarrow) && this.resize(ideal);
  }

  fit(latestBytes: number): boolean {
    this.largest = Math.max(this.largest, latestBytes);
    return this.ideal < this.size && this.resize(this.ideal);
  }

  reset(): void {
    this.resize(Math.min(this.size, this.floor));
  }

  private get ideal(): number {
    const { floor, ackTimeout } = this;
    if (this.isAutomatic && (this.duration ?? 0) >= SLOW_HANDLER) return floor;
    const byTime = (ackTimeout.milliseconds * SHARE_OF_ACK_TIMEOUT) / this.interval;
    return Math.floor(Math.max(Math.min(byTime, MAX_BYTES / this.largest, this.most), floor));
  }

  private resize(size: number): boolean {
    const changed = size !== this.size;
    this.size = size;
    this.samples = 0;
    return changed;
  }
}
