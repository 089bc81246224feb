import { Fifo } from '../../core/util/fifo.js';
import { Heap } from './heap.js';
import type { Message } from './message.js';

/** A message in one queue. */
export interface Entry {
  readonly message: Message;
  /** Counts the queue's arrivals. */
  readonly position: number;
  readonly expiresAt: number;
  /** How often it was delivered and came back. */
  returns: number;
}

/** The messages waiting in a queue. Those that came back go before those that were never delivered. */
export class Backlog {
  private readonly fresh = new Fifo<Entry>();
  private readonly returned = new Heap<Entry>();
  /** The size of all bodies together. */
  bytes = 0;

  get size(): number {
    return this.fresh.size + this.returned.size;
  }

  append(entry: Entry): void {
    this.bytes += entry.message.body.length;
    this.fresh.push(entry);
  }

  /** Among the messages that came back, a lower `rank` goes first, and equal ranks keep the order of these calls. */
  putBack(entry: Entry, rank: number): void {
    this.bytes += entry.message.body.length;
    this.returned.add(entry, rank);
  }

  first(): Entry | undefined {
    return this.returned.first()?.value ?? this.fresh.peek();
  }

  shift(): Entry | undefined {
    const returned = this.returned.first();
    if (returned) this.returned.remove(returned);
    const entry = returned?.value ?? this.fresh.shift();
    if (entry) this.bytes -= entry.message.body.length;
    return entry;
  }

  /** Every entry, in the order of delivery. */
  list(): Entry[] {
    const fresh = this.fresh.drain();
    this.fresh.unshiftAll(fresh);
    return [...this.returned.sorted(), ...fresh];
  }
}
