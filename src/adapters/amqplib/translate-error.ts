import { BrokerError, ReplyCode } from '../../core/transport/broker-error.js';

const CLOSE_FRAME = /(\d{3}) \([A-Z-]+\) with message "(.*)"$/s;

/** Turns amqplib's rendering of a close frame into a `BrokerError`. Other errors pass unchanged. */
export function translateError(error: Error): Error {
  const [, code, text] = CLOSE_FRAME.exec(error.message) ?? [];
  if (code) return new BrokerError(Number(code), text!);
  // amqplib drops the reply text when the broker closes in place of opening the vhost.
  if (error.message.startsWith('Expected ConnectionOpenOk; got <ConnectionClose')) {
    return new BrokerError(ReplyCode.notAllowed, 'NOT_ALLOWED - the broker refused to open the vhost');
  }
  return error;
}
