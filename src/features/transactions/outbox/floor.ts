/** Where a round stands among the database's transactions. */
export interface Snapshot {
  /** Every transaction with a smaller id had ended when the round looked. */
  readonly xmin: bigint;
  /**
   * The round's own id, which it drew after it looked, so every transaction that was open then has a smaller one. The
   * snapshot's `xmax` would not do: it follows the last transaction that ended, and open ones can lie above it.
   */
  readonly xid: bigint;
}

/**
 * An id up to which the outbox has no new row, and never will have. The relay starts its scan there, and so skips the
 * deleted rows that vacuum has not removed. Ids are not in commit order, so the floor passes an id only after every
 * transaction that could hold a smaller one has ended, and a later round has looked again.
 */
export class Floor {
  id = 0n;
  private candidate: { readonly id: bigint; readonly xid: bigint } | undefined;

  /** Call it after a round has committed that removed every visible row above the floor, up to `lastId`. */
  advance(lastId: bigint, { xmin, xid }: Snapshot): void {
    const { candidate } = this;
    if (candidate && xmin < candidate.xid) return;
    if (candidate) this.id = candidate.id < lastId ? candidate.id : lastId;
    this.candidate = { id: lastId, xid };
  }

  reset(): void {
    this.id = 0n;
    this.candidate = undefined;
  }
}
