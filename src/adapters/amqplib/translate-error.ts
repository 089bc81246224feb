import { ConfigError } from '../../core/errors.js';
import { BrokerError, hasReplyCode, ReplyCode } from '../../core/transport/broker-error.js';

const CLOSE_FRAME = /(\d{3}) \([A-Z-]+\) with message "(.*)"$/s;

/** Turns amqplib's rendering of a close frame into a `BrokerError`. Other errors pass unchanged. */
export function translateError(error: Error): Error {
  const [, code, text] = CLOSE_FRAME.exec(error.message) ?? [];
  return code ? new BrokerError(Number(code), text!) : error;
}

/** Whether amqplib found every channel number in use. */
export function isOutOfChannels(error: unknown): boolean {
  return (error as Error).message === 'No channels left to allocate';
}

/** Gives the failure to open a channel, or a `ConfigError` with the fix if a limit on channels caused it. */
export function explainChannelLimit(error: Error, channelMax: number): Error {
  const needs = 'Each consumed queue needs one, and declaring, publishing and RPC need a few more.';
  if (isOutOfChannels(error)) {
    return new ConfigError(
      `All ${channelMax} channels of the connection are in use. ${needs} Raise channel_max on the broker, and in the URL if it is set there, or spread the queues over several processes with the consume option.`,
    );
  }
  if (!hasReplyCode(error, ReplyCode.notAllowed) || !error.message.includes('channels')) return error;
  return new ConfigError(
    `The broker allows no more channels (${error.message}). ${needs} Raise the account's max-channels, or the broker's channel_max_per_node.`,
    { cause: error },
  );
}
