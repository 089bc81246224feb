import { ConfigError, ConnectionError, TopologyError } from '../../core/errors.js';
import { isPublisherHeader, pickHeaders } from '../../core/message/headers.js';
import { toWireHeaders } from '../../core/message/wire-headers.js';
import { checkedName, temporaryQueueDeclaration } from '../../core/topology/declarations.js';
import { isChannelError } from '../../core/transport/broker-error.js';
import type { Channel } from '../../core/transport/transport.js';
import type { Incoming, Table } from '../../core/transport/wire.js';
import { Condition } from '../../core/util/async.js';
import { messageOf } from '../../core/util/text.js';
import { type BrokerFlags, withBroker } from '../broker.js';
import { endedByUser, interruption } from '../exit.js';
import { bodyFields, contentLines, route } from '../message-view.js';
import { json, print, remark } from '../output.js';

interface Flags extends BrokerFlags {
  readonly header?: Table;
  readonly count?: number;
  readonly full?: boolean;
}

const PREFETCH = 16;
/** AMQP does not tell an exchange's type, so only this many milliseconds of silence suggest a direct one. */
const HINT_AFTER = 3000;
/** A slow terminal loses its oldest copies. It never fills the broker, or has a publish refused. */
const BACKLOG: Table = { 'x-max-length': 10_000, 'x-max-length-bytes': 64 * 1024 * 1024, 'x-overflow': 'drop-head' };

/** `warren tail`: binds a queue of its own, which ends with the command. */
export function tailCommand(given: string, keys: readonly string[], flags: Flags): Promise<void> {
  if (['', 'amq.default'].includes(given.trim())) {
    throw new ConfigError(
      'The default exchange cannot be watched: RabbitMQ lets no queue bind to it. Give a named exchange.',
    );
  }
  const exchange = checkedName('warren tail', 'exchange', given);
  return withBroker(flags, async ({ connector }, _, broker) => {
    const session = await connector.connected();
    const signal = interruption();
    const inbox: Incoming[] = [];
    let lost: Error | undefined;
    const ready = new Condition(() => inbox.length > 0 || lost !== undefined || signal.aborted);
    const end = (error: Error): void => {
      lost = error;
      ready.check();
    };
    signal.addEventListener('abort', () => ready.check());
    const channel = await session.control.openChannel({
      delivered(message) {
        inbox.push(message);
        ready.check();
      },
      cancelled: () => end(new Error('its queue was deleted')),
      closed: end,
    });

    await subscribe(channel, `warren.tail.${session.id}`, exchange, keys, flags.header).catch((cause: unknown) => {
      if (!isChannelError(cause)) throw cause;
      throw new TopologyError(
        `Cannot watch '${exchange}' (${cause.message}). Check its name and the account's permissions.`,
        { cause },
      );
    });
    remark(`Watching '${exchange}' on ${broker} for ${keys.join(', ') || '#'}. Ctrl-C stops.`);
    const hint = `Nothing yet. If '${exchange}' is a direct exchange, give its keys: there, # matches only itself.`;
    const silence = keys.length > 0 || flags.header ? undefined : setTimeout(remark, HINT_AFTER, hint);

    for (let left = flags.count ?? Infinity; left > 0; left--) {
      await ready.wait();
      clearTimeout(silence);
      if (signal.aborted) return endedByUser();
      const message = inbox.shift();
      if (!message) throw new ConnectionError(`Stopped watching '${exchange}': ${messageOf(lost)}`);
      await print(lines(message, flags), signal);
      channel.ack(message.tag, false);
    }
  });
}

async function subscribe(
  channel: Channel,
  queue: string,
  source: string,
  keys: readonly string[],
  match: Table = {},
): Promise<void> {
  const declaration = temporaryQueueDeclaration(queue);
  await channel.checkExchange(source);
  await channel.declareQueue({ ...declaration, arguments: { ...declaration.arguments, ...BACKLOG } });
  const args = { 'x-match': 'all', ...toWireHeaders(match) };
  for (const routingKey of keys.length > 0 ? keys : ['#']) {
    await channel.bind({ source, destination: queue, destinationType: 'queue', routingKey, arguments: args });
  }
  await channel.prefetch(PREFETCH);
  await channel.consume(queue, 'tail');
}

function lines(message: Incoming, flags: Flags): string[] {
  const { exchange, routingKey, properties } = message;
  const receivedAt = new Date().toISOString();
  if (flags.json) return [json({ receivedAt, exchange, routingKey, properties, ...bodyFields(message) })];
  return [
    [receivedAt, properties.messageId ?? '(no id)', route(message)].join('  '),
    ...contentLines(message, pickHeaders(properties.headers, isPublisherHeader), flags.full),
  ];
}
