import { performance } from 'node:perf_hooks';

const ELECTION_TIME = 5000;
const SUSPICION_INTERVAL = 1000;

/**
 * A nack means that a queue is full, or that it has no leader; AMQP does not say which. Shortly after a lost connection
 * an election is likely, so a nack is not yet a refusal.
 */
export class Election {
  private lost = false;
  /** 0 once it has passed, so that the clock is not read for each message. */
  private until = 0;
  private lastSuspected = -Infinity;

  /** A refusal still comes well before a publish's `timeout`. */
  constructor(private readonly timeout: number) {}

  /** Whether a failover was so recent that a nack is not yet a refusal. */
  get isUnderWay(): boolean {
    if (this.until > 0 && performance.now() >= this.until) this.until = 0;
    return this.until > 0;
  }

  connectionLost(): void {
    this.lost = true;
  }

  connected(): void {
    if (this.lost) this.until = performance.now() + Math.min(ELECTION_TIME, this.timeout / 2);
    this.lost = false;
  }

  /** Whether a nack at any other time calls for a new channel, where channels keep nacking. At most once a second it does. */
  isSuspected(): boolean {
    const now = performance.now();
    if (now - this.lastSuspected < SUSPICION_INTERVAL) return false;
    this.lastSuspected = now;
    return true;
  }
}
