import type { Incoming } from '../../core/transport/wire.js';
import { type DeadLetter, readDeadLetter } from './dead-letter.js';

/** A place for dead letters that is not a queue. */
export interface LetterStore {
  /** The letters that are there now, oldest first, each with the headers of a dead letter. */
  scan(): Promise<{ readonly total: number; readonly batches: AsyncIterable<readonly Incoming[]> }>;
  /** Each of these resolves with how many of the letters were still there. */
  replay(tags: readonly number[]): Promise<number>;
  purge(tags: readonly number[]): Promise<number>;
}

/** One pass over a store. */
export interface StorePass {
  readonly name: string;
  readonly matches: (letter: DeadLetter) => boolean;
  readonly limit: number;
  readonly action: 'replay' | 'purge' | undefined;
  readonly signal: AbortSignal | undefined;
  readonly progressed: (progress: { total: number; scanned: number; done: number }) => void;
}

/** Yields the matching letters of each batch, after the action has been applied to them. */
export async function* passOver(store: LetterStore, pass: StorePass): AsyncGenerator<DeadLetter[]> {
  const { total, batches } = await store.scan();
  let room = pass.limit;
  let scanned = 0;
  let done = 0;
  for await (const messages of batches) {
    pass.signal?.throwIfAborted();
    const chosen = messages
      .map((message) => ({ tag: message.tag, letter: readDeadLetter(message, pass.name) }))
      .filter(({ letter }) => pass.matches(letter))
      .slice(0, room);
    done += pass.action && chosen.length > 0 ? await store[pass.action](chosen.map(({ tag }) => tag)) : chosen.length;
    scanned += messages.length;
    pass.progressed({ total, scanned, done });
    yield chosen.map(({ letter }) => letter);
    if ((room -= chosen.length) === 0) return;
  }
}
