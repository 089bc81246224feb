import type { Load } from '../load.js';
import type { ConsumerSpec } from '../spec.js';
import type { CircuitBreaker } from './circuit-breaker.js';
import type { PoisonGuard } from './poison-guard.js';

/** The one place that decides whether a delivery may start. */
export class Admission {
  phase: 'new' | 'running' | 'draining' | 'stopped' = 'new';
  paused = false;

  constructor(
    private readonly spec: ConsumerSpec,
    private readonly load: Load,
    private readonly guard: Pick<PoisonGuard, 'suspect'>,
    readonly breaker: CircuitBreaker | undefined,
  ) {}

  /** Whether the consumer starts no message until it is resumed, or its breaker's pause is over. */
  get isClosed(): boolean {
    return this.phase !== 'running' || this.paused || this.breaker?.state === 'open';
  }

  /** Whether the consumer takes one message at a time, to test a dependency that was down. */
  get isProbing(): boolean {
    return this.breaker?.state === 'probing';
  }

  get hasFreeSlot(): boolean {
    return this.load.running < this.spec.concurrency;
  }

  /** `window` limits the active messages, because a resize can bring a few more than the prefetch allows. */
  allows(window: number): boolean {
    const { load } = this;
    if (!this.hasFreeSlot || this.guard.suspect || load.active >= window) return false;
    // At most once: a message that is requeued would be dropped, so those already here get their one attempt.
    if (this.spec.atMostOnce && this.phase === 'draining') return true;
    if (this.spec.atMostOnce ? this.breaker?.state === 'open' : this.isClosed) return false;
    return !this.isProbing || load.active === 0;
  }
}
