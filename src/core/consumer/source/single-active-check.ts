import type { Session } from '../../connection/session.js';
import { TopologyError } from '../../errors.js';
import { hasReplyCode, isChannelError, ReplyCode } from '../../transport/broker-error.js';
import type { QueueDeclaration } from '../../transport/wire.js';

const SINGLE_ACTIVE = 'x-single-active-consumer';
/** RabbitMQ names the first setting that differs, and its value on the broker. */
const DIFFERENCE =
  /inequivalent arg '([^']+)'.* but current is (?:(none)|(?:the value )?'(.*?)'(?: of type '(\w+)')?)$/s;
const MOST_DIFFERENCES = 32;

/**
 * Throws a `TopologyError` if a queue that Warren does not declare is not single-active. Resolves with whether it could
 * tell. AMQP cannot read a queue's arguments, so the broker is asked in ways that change nothing.
 */
export async function checkSingleActive(session: Session, name: string, isQuorum: boolean): Promise<boolean> {
  await session.withChannel((channel) => channel.checkQueue(name));
  const isSingleActive =
    (await askByDeclaring(session, name)) ?? (isQuorum ? await askByGetting(session, name) : undefined);
  if (isSingleActive !== false) return isSingleActive === true;
  throw new TopologyError(
    `The queue '${name}' is not single-active on the broker, so orderBy would handle one key in several processes at once. Create it with the argument ${SINGLE_ACTIVE}: true, or remove orderBy.`,
  );
}

/** Declares the queue as single-active, and adopts each other setting that the broker corrects. That needs configure permission. */
async function askByDeclaring(session: Session, name: string): Promise<boolean | undefined> {
  let queue: QueueDeclaration = {
    name,
    durable: true,
    exclusive: false,
    autoDelete: false,
    arguments: { [SINGLE_ACTIVE]: true },
  };
  for (let tries = 0; tries < MOST_DIFFERENCES; tries++) {
    try {
      await session.withChannel((channel) => channel.declareQueue(queue));
      return true;
    } catch (error) {
      if (!isChannelError(error)) throw error;
      const [, setting, none, text, type] = DIFFERENCE.exec(error.message) ?? [];
      if (setting === SINGLE_ACTIVE) return false;
      if (!setting || none || setting === 'durable') return undefined;
      const value = type === 'longstr' || !/^(-?\d+|true|false)$/.test(text!) ? text : JSON.parse(text!);
      queue =
        setting === 'auto_delete'
          ? { ...queue, autoDelete: true }
          : { ...queue, arguments: { ...queue.arguments, [setting]: value } };
    }
  }
  return undefined;
}

/** A single-active quorum queue refuses `basic.get`. Any other gives a message, which the close of the channel requeues. */
async function askByGetting(session: Session, name: string): Promise<boolean | undefined> {
  try {
    await session.withChannel((channel) => channel.get(name));
    return false;
  } catch (error) {
    if (!isChannelError(error)) throw error;
    return hasReplyCode(error, ReplyCode.resourceLocked) || undefined;
  }
}
