import { performance } from 'node:perf_hooks';

const ELECTION_TIME = 5000;
const SUSPICION_INTERVAL = 1000;

/**
 * A nack means that a queue is full, or that it has no leader; AMQP does not say which. And on RabbitMQ 3.10, a channel
 * that first met a queue while its leader was dead goes on nacking after the election. This tells when to allow for that.
 */
export class Election {
  private lost = false;
  private until = 0;
  private lastSuspected = -Infinity;

  /** Whether a failover was so recent that a nack is not yet a refusal. */
  get isUnderWay(): boolean {
    return performance.now() < this.until;
  }

  connectionLost(): void {
    this.lost = true;
  }

  /** A refusal still comes well before the publish's `timeout`. */
  connected(timeout: number): void {
    if (this.lost) this.until = performance.now() + Math.min(ELECTION_TIME, timeout / 2);
    this.lost = false;
  }

  /** Whether a nack calls for a new channel. A full queue costs one a second, and none where that would lose replies. */
  isSuspected(awaitsReplies: boolean): boolean {
    const now = performance.now();
    if (!this.isUnderWay && (awaitsReplies || now - this.lastSuspected < SUSPICION_INTERVAL)) return false;
    this.lastSuspected = now;
    return true;
  }
}
