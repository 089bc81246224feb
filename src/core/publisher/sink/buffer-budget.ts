/** While the broker keeps confirming, the buffer empties by itself, so a burst may take this many times the limit. */
const BURST_FACTOR = 8;
/** The broker counts as stalled after this many sweeps without a confirm. */
const STALLED_AFTER = 2;

/** Counts the bytes that wait for the broker, against a limit that is strict when the broker takes nothing. */
export class BufferBudget {
  private bytes = 0;
  private quietSweeps = 0;
  /** The size of the message that last did not fit. */
  private refused = 0;

  constructor(
    private readonly base: number,
    private readonly isOpen: () => boolean,
  ) {}

  /** The limit in force now. */
  get limit(): number {
    return this.quietSweeps < STALLED_AFTER && this.isOpen() ? this.base * BURST_FACTOR : this.base;
  }

  /** Whether the last message did not fit, and still would not. */
  get isFull(): boolean {
    return this.refused > 0 && !this.fits(this.refused);
  }

  /** Takes room for a message, if there is any. An empty buffer takes a message of any size. */
  reserve(bytes: number): boolean {
    const fits = this.fits(bytes);
    this.refused = fits ? 0 : bytes;
    if (fits) this.bytes += bytes;
    return fits;
  }

  /** Takes room whether or not there is any. */
  take(bytes: number): void {
    this.bytes += bytes;
  }

  release(bytes: number): void {
    this.bytes -= bytes;
  }

  confirmed(): void {
    this.quietSweeps = 0;
  }

  /** Time passes in sweeps, so a caller's own long burst is not taken for a stall. */
  swept(): void {
    if (this.bytes > 0) this.quietSweeps++;
  }

  private fits(bytes: number): boolean {
    return this.bytes === 0 || this.bytes + bytes <= this.base || this.bytes + bytes <= this.limit;
  }
}
