import type { Clock } from '../../util/clock.js';

/** Stops a consumer while its dependency is down, so that the backlog waits in its queue and keeps its retries. */
export class CircuitBreaker {
  /** `open` takes no messages; `probing` takes one at a time until one succeeds or fails. */
  state: 'closed' | 'open' | 'probing' = 'closed';
  private failures = 0;
  private cancelPause: (() => void) | undefined;

  constructor(
    private readonly options: { readonly failures: number; readonly pause: number },
    private readonly clock: Clock,
    private readonly changed: () => void,
  ) {}

  succeeded(): void {
    this.failures = 0;
    if (this.state === 'probing') this.become('closed');
  }

  /** Call it for failures that a retry could cure; the others say nothing about the dependency. */
  failed(): void {
    if (this.state === 'open' || (this.state === 'closed' && ++this.failures < this.options.failures)) return;
    this.cancelPause = this.clock.after(this.options.pause, () => this.become('probing'));
    this.become('open');
  }

  /** Closes without calling `changed`, and leaves no timer. */
  reset(): void {
    this.cancelPause?.();
    this.state = 'closed';
    this.failures = 0;
  }

  private become(state: CircuitBreaker['state']): void {
    this.state = state;
    this.changed();
  }
}
