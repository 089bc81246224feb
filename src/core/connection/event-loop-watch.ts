import { performance } from 'node:perf_hooks';
import { clearInterval, setInterval } from 'node:timers';
import { formatDuration } from '../util/duration.js';

/** A connection that is lost within this many milliseconds after a block is put down to that block. */
const AFTERMATH = 5000;

/**
 * Notices when the event loop was blocked for so long that heartbeats were missed. RabbitMQ looks at a connection once
 * per heartbeat timeout, and closes it after two to three timeouts of silence. An idle client may already have been
 * silent for one of them when the block begins.
 */
export class EventLoopWatch {
  /** A block lasted three timeouts, which no connection survives. */
  private fatal = false;
  private lastBlock: { duration: number; endedAt: number } | undefined;
  private lastTick = performance.now();
  private timer: NodeJS.Timeout | undefined;
  private readonly interval: number;

  /** `timeout` is the heartbeat timeout in milliseconds. With 0 there are no heartbeats, and no block matters. */
  constructor(private readonly timeout: number) {
    this.interval = Math.min(timeout / 10, 1000);
    if (timeout > 0) this.timer = setInterval(() => this.tick(), this.interval).unref();
  }

  /** Whether the broker has certainly closed the connection. A block that is still going on counts. */
  get sawFatalBlock(): boolean {
    this.tick();
    return this.fatal;
  }

  /** The cause and the fix, if a block explains why the connection was lost just now. */
  explainLoss(): string | undefined {
    this.tick();
    const block = this.lastBlock;
    if (!block || (!this.fatal && performance.now() - block.endedAt > AFTERMATH)) return undefined;
    return `The event loop was blocked, or the process suspended, for about ${Math.round(block.duration / 1000)}s, so no heartbeat was sent (the timeout is ${formatDuration(this.timeout)}). Move long synchronous work to a worker thread, or raise heartbeat in the URL and on the broker.`;
  }

  stop(): void {
    this.tick();
    clearInterval(this.timer);
    this.timer = undefined;
  }

  private tick(): void {
    if (!this.timer) return;
    const now = performance.now();
    const duration = now - this.lastTick;
    this.lastTick = now;
    if (duration < this.timeout || this.fatal) return;
    this.lastBlock = { duration, endedAt: now };
    // The block may have begun as much as one interval after the last tick.
    this.fatal = duration - this.interval >= 3 * this.timeout;
  }
}
