import { ConfigError, PublishRefusedError } from '../../core/errors.js';
import { queueFailure } from '../../core/topology/problems.js';
import { send } from '../../core/publisher/sink/sink.js';
import { nameOnBroker } from '../../core/topology/names.js';
import { deadLetterQueueName } from '../../core/topology/declarations.js';
import { isKind, type Queue } from '../../core/topology/values.js';
import { ignore } from '../../core/util/async.js';
import { checkOptions, is, isShortString } from '../../core/util/rules.js';
import type { BrokerAccess } from './broker-access.js';
import { type DeadLetter, readDeadLetter, replayCopy } from './dead-letter.js';
import { compileFilter, type DeadLetterFilter } from './filter.js';
import { passOver } from './letter-store.js';
import { type LockedScan, openScan } from './open-scan.js';

/** How far a call has come. */
export interface DeadLetterProgress {
  /** Dead letters in the queue at the start. */
  readonly total: number;
  /** How many of them were looked at. */
  readonly scanned: number;
  /** How many were listed, replayed or purged. */
  readonly done: number;
}

/** Watches or stops a long call. */
export interface DeadLetterOptions {
  /** Called after each batch. */
  readonly onProgress?: (progress: DeadLetterProgress) => void;
  /** Stops after the current batch, puts the other letters back in order, and rejects with the signal's reason. */
  readonly signal?: AbortSignal;
}

/** Deals with the letters of one batch that match. Resolves with whether each is to leave the dead-letter queue. */
type Action = (letters: readonly DeadLetter[], queue: string) => Promise<boolean[]>;

const PURGE = 'DeadLetters.purge';
const REPLAY = 'DeadLetters.replay';

/**
 * Lists, replays and purges dead letters. `queue` is the work queue, by its value or its name in code. Each call covers
 * the letters that are there at its start, oldest first, and leaves the others in their order.
 */
export class DeadLetters {
  /** @internal */
  constructor(private readonly broker: BrokerAccess) {}

  /** The letters that match, all in memory. For a long queue, give a `limit` or use `stream`. */
  async list(queue: Queue | string, filter: DeadLetterFilter = {}, options?: DeadLetterOptions): Promise<DeadLetter[]> {
    const letters: DeadLetter[] = [];
    // A body may be a view of a far larger read buffer.
    for await (const letter of this.stream(queue, filter, options))
      letters.push({ ...letter, body: Buffer.from(letter.body) });
    return letters;
  }

  /** The letters that match, for `for await`, in bounded memory. Other calls for this queue wait until the loop ends. */
  async *stream(
    queue: Queue | string,
    filter: DeadLetterFilter = {},
    options?: DeadLetterOptions,
  ): AsyncGenerator<DeadLetter, void, undefined> {
    for await (const letters of this.pass('DeadLetters.list', queue, filter, options)) yield* letters;
  }

  /**
   * Sends the letters that match back to their queue alone, with attempts reset, and resolves with their number. A
   * letter leaves only after the broker has confirmed its copy. One that can never be sent stays, and makes the call
   * reject after the others are done.
   */
  async replay(queue: Queue | string, filter: DeadLetterFilter = {}, options?: DeadLetterOptions): Promise<number> {
    const failures: unknown[] = [];
    const stop = new AbortController();
    const failed = (error: unknown): false => {
      const ownFault = error instanceof PublishRefusedError && ['invalid', 'too-large'].includes(error.reason);
      if (!ownFault) stop.abort(error);
      failures[0] ??= error;
      return false;
    };
    const resend: Action = (letters, name) =>
      Promise.all(letters.map((letter) => send(this.broker.sink, replayCopy(letter, name)).then(() => true, failed)));

    const count = await this.remove(REPLAY, queue, filter, options, resend, stop.signal);
    if (failures.length > 0) throw stop.signal.reason ?? failures[0];
    return count;
  }

  /** Deletes the letters that match for good, and resolves with their number. */
  purge(queue: Queue | string, filter: DeadLetterFilter = {}, options?: DeadLetterOptions): Promise<number> {
    return this.remove(PURGE, queue, filter, options, async (letters) => letters.map(() => true));
  }

  private async remove(
    where: string,
    queue: Queue | string,
    filter: DeadLetterFilter,
    options: DeadLetterOptions | undefined,
    action: Action,
    stop?: AbortSignal,
  ): Promise<number> {
    // `{ id: request.id }` with a missing id must not mean every letter.
    const unset = Object.entries(filter ?? {}).find(([, value]) => value === undefined)?.[0];
    if (unset) throw new ConfigError(`${where}: ${unset} is undefined. Give it a value, or leave it out to match all.`);

    let count = 0;
    const untilStopped: Action = async (letters, name) => (stop?.aborted ? [] : action(letters, name));
    const pass = this.pass(where, queue, filter, options, untilStopped, (done) => (count = done));
    while (!(await pass.next()).done) if (stop?.aborted) await pass.return(undefined);
    return count;
  }

  /** Yields the matching letters of each batch. `action` works on one batch while the next is being fetched. */
  private async *pass(
    where: string,
    queue: Queue | string,
    filter: DeadLetterFilter,
    options: DeadLetterOptions = {},
    action?: Action,
    counted?: (done: number) => void,
  ): AsyncGenerator<DeadLetter[]> {
    const matches = compileFilter(where, filter, this.broker.context.clock.now());
    checkOptions(where, options, { onProgress: is.function, signal: is.signal });
    const progressed = (progress: DeadLetterProgress): void => {
      counted?.(progress.done);
      options.onProgress?.(progress);
    };
    const store = typeof queue === 'string' ? this.broker.letterStore(queue.trim()) : undefined;
    if (store) {
      const { signal } = options;
      const verb = action && (where === REPLAY ? 'replay' : 'purge');
      const limit = filter.limit ?? Infinity;
      return yield* passOver(store, {
        name: (queue as string).trim(),
        matches,
        limit,
        action: verb,
        signal,
        progressed,
      });
    }
    const deletesAll = where === PURGE && Object.keys(filter).length === 0;
    const { name, scan, guard, finish } = await this.open(where, queue, options.signal, deletesAll);
    const batches = scan.batches();
    let room = filter.limit ?? Infinity;
    let done = 0;
    let acting: Promise<void> | undefined;
    try {
      for (let seen = 0, next; room > 0 && (next = await batches.next().catch(guard)).value;) {
        await acting;
        options.signal?.throwIfAborted();
        const { messages, channel } = next.value!;
        const scanned = (seen += messages.length);
        const chosen = messages
          .map((message) => ({ tag: message.tag, letter: readDeadLetter(message, name) }))
          .filter(({ letter }) => matches(letter))
          .slice(0, room);
        const letters = chosen.map(({ letter }) => letter);
        room -= chosen.length;

        acting = (async () => {
          const leaving = (await action?.(letters, name)) ?? [];
          const tags = chosen.filter((_, index) => leaving[index]).map(({ tag }) => tag);
          await channel.remove(tags).catch(guard);
          done += action ? tags.length : letters.length;
          progressed({ total: scan.total, scanned, done });
        })();
        acting.catch(ignore);
        yield letters;
      }
      await acting;
    } finally {
      await acting?.catch(ignore);
      await finish();
    }
  }

  private async open(
    where: string,
    queue: Queue | string,
    signal: AbortSignal | undefined,
    deletesAll: boolean,
  ): Promise<Opened> {
    const { connector, planner, topology } = this.broker;
    if (isKind(queue, 'temporary-queue')) throw new ConfigError(`${where}: a temporary queue keeps no dead letters.`);
    const session = await connector.connected();
    const name = nameOnBroker(where, planner, queue, session.id);
    const store = deadLetterQueueName(name);
    if (!isShortString(store)) throw new ConfigError(`${where}: '${name}' is too long to have a dead-letter queue.`);
    const guard = (cause: unknown): never => {
      throw queueFailure(store, cause);
    };

    await topology.stats(session, store).catch((cause: unknown) => {
      if (!name.endsWith('.dlq')) guard(cause);
      throw new ConfigError(`${where}: give the name of the work queue, '${name.slice(0, -4)}', without '.dlq'.`);
    });
    const patience = this.broker.context.settings.publishTimeout;
    const { scan, finish } = await openScan(this.broker, session, store, { patience, signal, deletesAll }).catch(
      (cause: unknown) => {
        signal?.throwIfAborted();
        return guard(cause);
      },
    );
    return { name, scan, guard, finish: () => finish().catch(guard) };
  }
}

/** A dead-letter queue that is locked and ready to be read. */
interface Opened extends LockedScan {
  /** The work queue's name on the broker. */
  readonly name: string;
  /** Throws a failure of the broker as a typed error. */
  readonly guard: (cause: unknown) => never;
}
