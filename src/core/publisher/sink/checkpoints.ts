import type { Clock } from '../../util/clock.js';
import { ignore, systemClock } from '../../util/async.js';

/** The time between two checkpoints while messages keep coming, in milliseconds. */
const INTERVAL = 10;

/** Paces a channel's checkpoints, one at a time. A lone message gets its own at once, and a stream shares them. */
export class Checkpoints {
  private running = false;
  private wanted = false;
  private urgent = false;
  private endPause = ignore;

  /** `checkpoint` covers what was sent before it is called. Once it rejects, there are no more. */
  constructor(
    private readonly checkpoint: () => Promise<void>,
    private readonly clock: Clock = systemClock,
  ) {}

  /** A message was sent. If it is `urgent`, its checkpoint follows the one under way without a pause. */
  request(urgent = false): void {
    this.wanted = true;
    this.urgent ||= urgent;
    if (!this.running) this.run().catch(ignore);
    else if (urgent) this.endPause();
  }

  private async run(): Promise<void> {
    this.running = true;
    while (this.wanted) {
      this.wanted = this.urgent = false;
      await this.checkpoint();
      if (!this.urgent) await this.pause();
    }
    this.running = false;
  }

  private async pause(): Promise<void> {
    let cancel = ignore;
    await new Promise<void>((resolve) => (cancel = this.clock.after(INTERVAL, (this.endPause = resolve))));
    cancel();
  }
}
