import type { Returned } from '../../core/transport/wire.js';
import { copyOut } from './message.js';

const MOST_MESSAGES = 10_000;
const MOST_BYTES = 16 * 1024 * 1024;

/**
 * Remembers messages from the broker's start, for a reader that may come later. If none has come by the time it is
 * full, it lets go of them for good, so a long-running process does not grow.
 */
export class Journal {
  private messages: Returned[] | undefined = [];
  private bytes = 0;
  private wanted = false;

  record(message: Returned): void {
    if (!this.messages) return;
    this.messages.push(message);
    this.bytes += message.body.length;
    if (!this.wanted && (this.messages.length > MOST_MESSAGES || this.bytes > MOST_BYTES)) this.messages = undefined;
  }

  /** Lifts the limits. */
  keep(): void {
    this.wanted = true;
  }

  /** Copies of all messages, in order; `undefined` if it let go of them. */
  read(): Returned[] | undefined {
    return this.messages?.map((message) => copyOut(message));
  }
}
