import { Fifo } from '../../core/util/fifo.js';
import type { Database } from './database.js';

const all = new WeakMap<Database, Slots>();

/**
 * Limits the transactions of handlers to all but one of the pool's connections. The last one stays free for the relay,
 * and for handlers that also query outside their transaction, which would otherwise wait for each other for ever.
 */
export class Slots {
  private readonly waiting = new Fifo<() => void>();

  private constructor(private free: number) {}

  /** Connections that share a database share its slots. */
  static of(database: Database): Slots {
    if (!all.has(database)) all.set(database, new Slots(Math.max((database.poolSize ?? Infinity) - 1, 1)));
    return all.get(database)!;
  }

  /** Returns a promise if the caller has to wait. */
  take(): Promise<void> | undefined {
    if (this.free <= 0) return new Promise((resolve) => this.waiting.push(resolve));
    this.free--;
    return undefined;
  }

  release(): void {
    const next = this.waiting.shift();
    if (next) next();
    else this.free++;
  }
}
