import { Fifo } from '../../core/util/fifo.js';
import { setImmediate } from './real-time.js';

/** Tasks that may run before timers and I/O get their turn. */
const TASKS_PER_TURN = 256;

/**
 * Runs tasks in order, never from inside the call that asked for them. They run as microtasks, so a message costs no
 * trip round the event loop, but only so many in each turn, so endless traffic cannot starve it.
 */
export class Scheduler {
  /** Counts the tasks that were ever deferred. */
  total = 0;
  private readonly tasks = new Fifo<() => void>();
  private allowance = TASKS_PER_TURN;
  private runPending = false;
  private refillPending = false;

  get idle(): boolean {
    return this.tasks.size === 0;
  }

  defer(task: () => void): void {
    this.total++;
    this.tasks.push(task);
    this.wake();
  }

  /** Resolves after every task that was deferred before it. */
  next(): Promise<void> {
    return new Promise((resolve) => this.defer(resolve));
  }

  private wake(): void {
    if (this.runPending || this.idle || this.allowance === 0) return;
    this.runPending = true;
    // Fake timers replace `queueMicrotask` and `process.nextTick`, but not promises.
    void Promise.resolve().then(() => this.run());
  }

  private run(): void {
    if (!this.refillPending) {
      this.refillPending = true;
      setImmediate(() => this.refill());
    }
    try {
      for (let batch = Math.min(this.tasks.size, this.allowance); batch > 0; batch--) {
        this.allowance--;
        this.tasks.shift()?.();
      }
    } finally {
      this.runPending = false;
      this.wake();
    }
  }

  private refill(): void {
    this.refillPending = false;
    this.allowance = TASKS_PER_TURN;
    this.wake();
  }
}
