/** A value's place in a `Heap`. */
export interface HeapEntry<T> {
  readonly value: T;
  readonly rank: number;
  readonly arrival: number;
  index: number;
}

function compare<T>(a: HeapEntry<T>, b: HeapEntry<T>): number {
  return a.rank - b.rank || a.arrival - b.arrival;
}

/** A binary min-heap. Values of equal rank leave in the order in which they came. */
export class Heap<T> {
  private readonly entries: HeapEntry<T>[] = [];
  private arrivals = 0;

  get size(): number {
    return this.entries.length;
  }

  first(): HeapEntry<T> | undefined {
    return this.entries[0];
  }

  add(value: T, rank: number): HeapEntry<T> {
    const entry = { value, rank, arrival: this.arrivals++, index: this.entries.length };
    this.entries.push(entry);
    this.rise(entry);
    return entry;
  }

  /** Does nothing if the entry has already left. */
  remove(entry: HeapEntry<T>): void {
    if (this.entries[entry.index] !== entry) return;
    const last = this.entries.pop();
    if (!last || last === entry) return;
    last.index = entry.index;
    this.entries[last.index] = last;
    this.rise(last);
    this.sink(last);
  }

  /** Every value, in the order in which they would leave. */
  sorted(): T[] {
    return this.entries.toSorted(compare).map((entry) => entry.value);
  }

  private rise(entry: HeapEntry<T>): void {
    while (entry.index > 0) {
      const parent = this.entries[(entry.index - 1) >> 1];
      if (!parent || compare(parent, entry) < 0) return;
      this.swap(entry, parent);
    }
  }

  private sink(entry: HeapEntry<T>): void {
    for (;;) {
      const left = this.entries[2 * entry.index + 1];
      const right = this.entries[2 * entry.index + 2];
      const child = left && right && compare(right, left) < 0 ? right : left;
      if (!child || compare(entry, child) < 0) return;
      this.swap(entry, child);
    }
  }

  private swap(a: HeapEntry<T>, b: HeapEntry<T>): void {
    [a.index, b.index] = [b.index, a.index];
    this.entries[a.index] = a;
    this.entries[b.index] = b;
  }
}
