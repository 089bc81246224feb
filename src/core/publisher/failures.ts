import { PublishRefusedError, PublishTimeoutError, UnroutableError } from '../errors.js';
import { type BrokerError, ReplyCode } from '../transport/broker-error.js';
import type { Outgoing } from '../transport/wire.js';
import { formatDuration } from '../util/duration.js';
import { messageOf, show } from '../util/text.js';

type Address = Pick<Outgoing, 'exchange' | 'routingKey'>;

/** Names where a message was going. */
export function describeAddress({ exchange, routingKey }: Address): string {
  return exchange === '' ? `queue ${show(routingKey)}` : `exchange ${show(exchange)} with key ${show(routingKey)}`;
}

/** Every way in which a publish that was accepted for sending can fail, each with its cause and fix. */
export const failures = {
  returned: (to: Address): Error =>
    new UnroutableError(
      to.exchange === ''
        ? `The ${describeAddress(to)} does not exist. Start its consumer first, or pass a queue() value, which is declared on first use.`
        : `No queue took the message for ${describeAddress(to)}. Bind one, or set mandatory: false if it may have no listener.`,
    ),

  nacked: (to: Address): Error =>
    new PublishRefusedError(
      'nack',
      `The broker refused the message for ${describeAddress(to)}: a queue is full or unavailable. Try again later.`,
    ),

  unencodable: (to: Address, cause: unknown): Error =>
    new PublishRefusedError(
      'invalid',
      `The message for ${describeAddress(to)} cannot be encoded: ${messageOf(cause)}`,
      { cause },
    ),

  channelError(to: Address, cause: BrokerError): Error {
    if (cause.replyCode === ReplyCode.notFound) {
      return new UnroutableError(
        `The exchange ${show(to.exchange)} does not exist. Correct the name, or pass a value such as topic(name), which is declared on first use.`,
        { cause },
      );
    }
    const tooLarge = /larger than|too_large/.test(cause.message);
    const reason = cause.replyCode === ReplyCode.accessRefused ? 'forbidden' : tooLarge ? 'too-large' : 'invalid';
    return new PublishRefusedError(
      reason,
      `The broker refused the message for ${describeAddress(to)}: ${cause.message}`,
      { cause },
    );
  },

  bufferFull: (limit: number, state: string): Error =>
    new PublishRefusedError(
      'buffer-full',
      `${limit} bytes of messages already wait for the broker (${state}). Await your publishes, use publishAll, or raise limits.buffer.`,
    ),

  timedOut: (to: Outgoing, timeout: number, sent: boolean, state: string): Error =>
    new PublishTimeoutError(
      `No confirm within ${formatDuration(timeout)} for ${describeAddress(to)} (${state}). ${
        sent
          ? 'It may or may not be stored: publish it again with the same messageId, which this error carries.'
          : 'It was never sent.'
      }`,
      { messageId: to.properties.messageId },
    ),

  closed: (sent: boolean, messageId?: string): Error =>
    sent
      ? new PublishTimeoutError('The app closed before the confirm came. The message may or may not be stored.', {
          messageId,
        })
      : new PublishRefusedError(
          'closed',
          'The app has closed, so the message was not sent. Publish before onApplicationShutdown has run.',
        ),
};

/** Whether the same publish can succeed later, once a queue has room or exists again. */
export function canPass(error: unknown): boolean {
  return error instanceof UnroutableError || isNack(error);
}

/** Whether a queue turned the message down. */
export function isNack(error: unknown): boolean {
  return error instanceof PublishRefusedError && error.reason === 'nack';
}
