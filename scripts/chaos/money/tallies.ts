import { fstatSync, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';

/**
 * `delivered` counts deliveries to either service, and `duplicates` those that were acked without a call of the handler.
 * `debiting` and `crediting` count the transfers that handlers were called with, whether or not they then committed.
 */
const NAMES = ['delivered', 'duplicates', 'debiting', 'crediting'] as const;
type Name = (typeof NAMES)[number];

/** Counts that all processes share and that SIGKILL cannot take back. Each is the length of a file. */
export class Tallies {
  private readonly files: Map<Name, number>;

  constructor(folder: string) {
    this.files = new Map(NAMES.map((name) => [name, openSync(join(folder, `${name}.tally`), 'a')]));
  }

  add(name: Name, count = 1): void {
    writeSync(this.files.get(name)!, '.'.repeat(count));
  }

  read(name: Name): number {
    return fstatSync(this.files.get(name)!).size;
  }
}
