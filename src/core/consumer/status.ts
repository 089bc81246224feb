import type { ConsumerState } from '../events.js';

/** What became of a queue's messages in this process, since it started. */
export interface OutcomeCounts {
  /** Acked after their handler succeeded. */
  handled: number;
  /** Attempts that failed and were scheduled again. */
  retried: number;
  /** Moved to the dead-letter queue. */
  deadLettered: number;
  /** Requests answered with a failure. */
  refused: number;
  /** Gone unhandled; see `DroppedEvent`. */
  dropped: number;
}

/** A snapshot of one consumer in this process. */
export interface ConsumerStatus extends Readonly<OutcomeCounts> {
  /** The queue's name in code. */
  readonly queue: string;
  /** Its name on the broker. */
  readonly brokerName: string;
  /** What the consumer is doing. */
  readonly state: ConsumerState;
  /** While `waiting`: what interrupted it, if anything did. */
  readonly problem: string | undefined;
  /** The most handler calls that run at once. */
  readonly concurrency: number;
  /** The prefetch in force now; 0 while it takes no messages. */
  readonly prefetch: number;
  /** Handler calls that have not returned. */
  readonly running: number;
  /** Messages that have started and are not finished, including those whose outcome awaits a confirm or a manual ack. */
  readonly active: number;
  /** Messages that wait in this process for a handler. */
  readonly buffered: number;
  /** Handler calls that have outlived their `timeout`, or the broker's ack timeout. */
  readonly stuck: number;
  /** The consumer has work, but has finished none of it for longer than the broker's ack timeout. */
  readonly stalled: boolean;
}
