import { constants } from 'node:os';
import { ignore } from '../core/util/async.js';
import { say } from './log.js';

/** A terminal signals the whole process group, and `npm start` passes its own copy on within this many milliseconds. */
const ECHO = 300;

/** Whatever stops the host may also end the program that the log is piped to. That must not cut the drain short. */
export function outliveReaders(): void {
  for (const stream of [process.stdout, process.stderr]) stream.on('error', ignore);
}

/** Calls `stop` at the first of these signals. A second ends the process at once, with the shell's code for it. */
export function onStopSignal(signals: readonly NodeJS.Signals[], stop: (signal: NodeJS.Signals) => void): void {
  let first: { signal: NodeJS.Signals; at: number } | undefined;
  for (const signal of signals) {
    process.on(signal, () => {
      if (!first) {
        first = { signal, at: performance.now() };
        outliveReaders();
        stop(signal);
      } else if (signal !== first.signal || performance.now() - first.at > ECHO) {
        say('warn', `${signal} while stopping: exiting now. Unfinished messages go back to their queues.`);
        process.exit(128 + constants.signals[signal]);
      }
    });
  }
}
