/** The transactions that a statement could not see: those from `xmax` on, and some from `xmin` on. */
export interface Snapshot {
  readonly xmin: bigint;
  readonly xmax: bigint;
}

/**
 * An id up to which the outbox has no new row, and never will have. The relay starts its scan there, and so skips the
 * deleted rows that vacuum has not removed. Ids are not in commit order, so the floor passes an id only after every
 * transaction that could hold a smaller one has ended, and a later round has looked again.
 */
export class Floor {
  id = 0n;
  private candidate: { readonly id: bigint; readonly xmax: bigint } | undefined;

  /** Call it after a round has committed that removed every visible row above the floor, up to `lastId`. */
  advance(lastId: bigint, { xmin, xmax }: Snapshot): void {
    const { candidate } = this;
    if (candidate && xmin < candidate.xmax) return;
    if (candidate) this.id = candidate.id < lastId ? candidate.id : lastId;
    this.candidate = { id: lastId, xmax };
  }

  reset(): void {
    this.id = 0n;
    this.candidate = undefined;
  }
}
