/** The AMQP reply codes that Warren tells apart. */
export const ReplyCode = {
  connectionForced: 320,
  accessRefused: 403,
  notFound: 404,
  resourceLocked: 405,
  preconditionFailed: 406,
  notAllowed: 530,
  internalError: 541,
} as const;

/** The broker closed a channel or a connection, and said why. The message is its reply text. */
export class BrokerError extends Error {
  override readonly name = 'BrokerError';

  constructor(
    readonly replyCode: number,
    replyText: string,
  ) {
    super(replyText);
  }
}

/** Whether the broker answered with this reply code. */
export function hasReplyCode(error: unknown, replyCode: number): error is BrokerError {
  return error instanceof BrokerError && error.replyCode === replyCode;
}

/** Whether the broker refused what it was sent and closed the channel, so that sending the same again would fail again. */
export function isChannelError(error: unknown): error is BrokerError {
  return (
    error instanceof BrokerError &&
    error.replyCode !== ReplyCode.connectionForced &&
    error.replyCode !== ReplyCode.internalError
  );
}
