import { isDeepStrictEqual } from 'node:util';
import type { Outgoing, Returned, Table } from '../../transport/wire.js';

/** What the broker said about one publish. */
export type Outcome = 'taken' | 'returned' | 'nacked';

/** Matches one channel's confirms and returns to what was sent on it. Confirms may be joined, and in any order. */
export class ConfirmTracker<T extends { readonly message: Outgoing }> {
  /** `open[i]` has the sequence number `base + i`; a hole is already confirmed. */
  private open: (T | undefined)[] = [];
  private base = 1;
  private head = 0;
  private count = 0;
  private readonly returns = new Set<T>();
  private lastReturned = 0;

  constructor(private readonly report: (item: T, outcome: Outcome) => void) {}

  /** How many await their confirm. */
  get size(): number {
    return this.count;
  }

  /** The first one that awaits its confirm. */
  get oldest(): T | undefined {
    return this.open[this.head];
  }

  /** How many were sent from the oldest unconfirmed one on, confirmed or not. */
  get span(): number {
    return this.open.length - this.head;
  }

  /** Call once for each publish, in order. */
  add(item: T): void {
    this.open.push(item);
    this.count++;
  }

  confirm(sequence: number, multiple: boolean, taken: boolean): void {
    const last = Math.min(sequence - this.base, this.open.length - 1);
    for (let index = multiple ? this.head : sequence - this.base; index <= last; index++) {
      const item = this.open[index];
      if (item === undefined) continue;
      this.open[index] = undefined;
      this.count--;
      const returned = this.returns.size > 0 && this.returns.delete(item);
      this.report(item, returned ? 'returned' : taken ? 'taken' : 'nacked');
    }
    while (this.head < this.open.length && this.open[this.head] === undefined) this.head++;
    if (this.head >= 256 && this.head * 2 >= this.open.length) {
      this.open = this.open.slice(this.head);
      this.base += this.head;
      this.head = 0;
    }
  }

  /**
   * A return has no sequence number, and ids may repeat. Returns do come in order, so it belongs to the first publish
   * after the previous return that has the same content. Among identical ones the choice makes no difference.
   */
  returned(message: Returned): void {
    let found = -1;
    for (let index = Math.max(this.head, this.lastReturned + 1 - this.base); index < this.open.length; index++) {
      const sent = this.open[index]?.message;
      if (!sent?.mandatory || !sameContent(sent, message)) continue;
      const exact = sameHeaders(sent.properties.headers, message.properties.headers);
      // Some header values change type on the wire, so a match on all else is kept in case no exact one follows.
      if (exact || found < 0) found = index;
      if (exact) break;
    }
    if (found < 0) return;
    this.lastReturned = this.base + found;
    this.returns.add(this.open[found]!);
  }

  /** Those that await their confirm, in the order sent. */
  unconfirmed(): T[] {
    return this.open.filter((item) => item !== undefined);
  }
}

function sameContent(a: Returned, b: Returned): boolean {
  return (
    sameText(a.properties.messageId, b.properties.messageId) &&
    sameText(a.properties.correlationId, b.properties.correlationId) &&
    sameText(a.routingKey, b.routingKey) &&
    sameText(a.exchange, b.exchange) &&
    a.body.equals(b.body)
  );
}

/** A foreign message's headers can be nested too deep to compare. */
function sameHeaders(sent: Table = {}, received: Table = {}): boolean {
  try {
    return isDeepStrictEqual({ ...sent }, { ...received });
  } catch {
    return false;
  }
}

/** A lone surrogate comes back from the wire as U+FFFD. */
function sameText(sent = '', received = ''): boolean {
  return sent === received || (received.includes('\ufffd') && Buffer.from(sent).toString() === received);
}
