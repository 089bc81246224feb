import { Condition } from '../util/async.js';

/** How busy one consumer is. The scheduler keeps the counts; admission and the prefetch controller read them. */
export class Load {
  /** Handler calls that have not returned. A batch is one call. */
  running = 0;
  /** Messages whose attempt has started and not ended: those being handled, and those whose outcome is on its way. */
  active = 0;
  /** Handler calls that have outlived their own timeout or the broker's ack timeout. */
  stuck = 0;
  /** When the latest call started, by `performance.now()`. */
  lastStart = 0;
  /** The milliseconds that the latest call to return took. */
  lastDuration = 0;
  /** Holds when no message is active. */
  readonly idle = new Condition(() => this.active === 0);
}
