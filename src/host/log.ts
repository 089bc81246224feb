import { Log } from '../core/log.js';
import { describeError, printable, redact } from '../core/util/text.js';
import { nestLogSink } from '../nest/log-sink.js';

const sink = nestLogSink('WarrenHost');

/** Writes one line to Nest's logger, free of passwords and control characters. */
export function say(level: 'log' | 'warn' | 'error', text: string): void {
  sink({ level, text: printable(redact(text).replace(/\s*\n\s*/g, ' ')) });
}

/** Writes where in the app's own code an error was thrown. */
export function trace(text: string, error: unknown): void {
  new Log(sink).error(text, text, { stack: describeError(error).stack });
}
