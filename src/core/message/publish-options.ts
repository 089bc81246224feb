import { type Format, formatRule } from './format.js';
import type { MessageProperties, Table } from '../transport/wire.js';
import { type Duration, LONGEST_DELAY, milliseconds } from '../util/duration.js';
import { is, rule, type Rules } from '../util/rules.js';

/** How one message is published. Any AMQP property may be set too. */
export interface PublishOptions extends Omit<MessageProperties, 'headers' | 'deliveryMode' | 'expiration'> {
  /** Your own headers. Names that start with `x-warren-` are Warren's, and are left out. */
  readonly headers?: Table;
  /** How long the message may wait in a queue. */
  readonly expiration?: Duration;
  /** `false` lets a classic queue keep the message in memory only. Default `true`. */
  readonly persistent?: boolean;
  /** `false` accepts that no queue takes the message, for broadcasts that may have no listener. Default `true`. */
  readonly mandatory?: boolean;
  /** Default: bytes as they are, a string as text, anything else as JSON. */
  readonly format?: Format;
  /** Stops the wait for the confirm. A message that was not yet sent never is. */
  readonly signal?: AbortSignal;
  /** Has the broker hold the message first: up to 30 days, rounded up to whole seconds. */
  readonly delay?: Duration;
  /**
   * An open transaction of the module's `database`. The message is published if, and only if, that commits. In a
   * transactional handler the default is the handler's transaction, and `false` publishes at once.
   */
  readonly transaction?: object | false;
}

/** The options that a contract may fix. */
export type ContractOptions = Omit<PublishOptions, 'transaction'>;

const upTo = (limit: number) => (value: unknown) => milliseconds(value) <= limit;

/** What each of the `ContractOptions` accepts. */
export const CONTRACT_RULES: Rules<ContractOptions> = {
  headers: is.object,
  contentType: is.shortString,
  contentEncoding: is.shortString,
  correlationId: is.shortString,
  replyTo: is.shortString,
  messageId: is.shortString,
  type: is.shortString,
  userId: is.shortString,
  appId: is.shortString,
  priority: is.integer(0, 255),
  timestamp: is.integer(0, Number.MAX_SAFE_INTEGER),
  expiration: rule("milliseconds or a string such as '10s', up to 49d", upTo(2 ** 32 - 1)),
  persistent: is.boolean,
  mandatory: is.boolean,
  format: formatRule,
  signal: is.signal,
  delay: rule("milliseconds or a string such as '10s', up to 30d", upTo(LONGEST_DELAY)),
};

/** What each of the `PublishOptions` accepts. */
export const PUBLISH_RULES: Rules<PublishOptions> = {
  ...CONTRACT_RULES,
  // A transaction object leads to its connection's password.
  transaction: {
    ...rule('an open transaction, or false', (value) => value === false || Object(value) === value),
    secret: true,
  },
};
