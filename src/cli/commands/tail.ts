import type { Session } from '../../core/connection/session.js';
import { ConfigError, ConnectionError, TopologyError } from '../../core/errors.js';
import { isPublisherHeader, pickHeaders } from '../../core/message/headers.js';
import { toWireHeaders } from '../../core/message/wire-headers.js';
import { checkedName, temporaryQueueDeclaration } from '../../core/topology/declarations.js';
import { isChannelError } from '../../core/transport/broker-error.js';
import type { Incoming, Returned, Table } from '../../core/transport/wire.js';
import { Condition } from '../../core/util/async.js';
import { messageOf } from '../../core/util/text.js';
import { type BrokerFlags, withBroker } from '../broker.js';
import { endedByUser, interruption } from '../exit.js';
import { bodyFields, contentLines, route } from '../message-view.js';
import { json, print, remark } from '../output.js';
import { bindingSource } from '../tail/binding-source.js';
import type { Selection, TailQueue } from '../tail/source.js';
import { traceSource } from '../tail/trace-source.js';

interface Flags extends BrokerFlags {
  readonly header?: Table;
  readonly bind?: boolean;
  readonly count?: number;
  readonly full?: boolean;
}

const PREFETCH = 16;
/** AMQP does not tell an exchange's type, so only this many milliseconds of silence suggest a direct one. */
const HINT_AFTER = 3000;
/** A slow terminal loses its oldest copies. It never fills the broker, or has a publish refused. */
const BACKLOG: Table = { 'x-max-length': 10_000, 'x-max-length-bytes': 64 * 1024 * 1024, 'x-overflow': 'drop-head' };

/** `warren tail`: reads copies from a queue of its own, which ends with the command. */
export function tailCommand(given: string, keys: readonly string[], flags: Flags): Promise<void> {
  const isDefault = ['', 'amq.default'].includes(given.trim());
  if (isDefault && flags.bind) {
    throw new ConfigError(
      'The default exchange cannot be watched with --bind: RabbitMQ lets no queue bind to it. Leave the flag out.',
    );
  }
  const name = isDefault ? 'amq.default' : checkedName('warren tail', 'exchange', given);
  const selection: Selection = {
    exchange: isDefault ? '' : name,
    keys: keys.length > 0 ? keys : ['#'],
    headers: toWireHeaders(flags.header ?? {}),
  };
  const source = (flags.bind ? bindingSource : traceSource)(selection);

  return withBroker(flags, async ({ connector }, _, broker) => {
    const signal = interruption();
    try {
      const queue = await openQueue(await connector.connected(), name, signal);
      if (!isDefault) await queue.channel.checkExchange(name);
      await source.attach(queue);
      remark(`Watching '${name}' on ${broker} for ${selection.keys.join(', ')}. Ctrl-C stops.`);
      const hint = `Nothing yet. If '${name}' is a direct exchange, give its keys: there, # matches only itself.`;
      const mayMatchNothing = flags.bind && keys.length === 0 && !flags.header;
      const silence = mayMatchNothing ? setTimeout(remark, HINT_AFTER, hint) : undefined;

      for (let left = flags.count ?? Infinity; left > 0;) {
        const delivery = await queue.next();
        clearTimeout(silence);
        const message = source.read(delivery);
        if (message) {
          await print(lines(message, flags), signal);
          left--;
        }
        queue.channel.ack(delivery.tag, false);
      }
    } catch (cause) {
      if (cause === signal.reason) return endedByUser();
      if (!isChannelError(cause)) throw cause;
      throw new TopologyError(
        `Cannot watch '${name}' (${cause.message}). Check its name and the account's permissions.`,
        {
          cause,
        },
      );
    }
  });
}

/** Declares and consumes the command's queue. Its `next` rejects when the channel closes or `signal` aborts. */
async function openQueue(session: Session, watched: string, signal: AbortSignal): Promise<TailQueue> {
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

  const name = `warren.tail.${session.id}`;
  const declaration = temporaryQueueDeclaration(name);
  await channel.declareQueue({ ...declaration, arguments: { ...declaration.arguments, ...BACKLOG } });
  await channel.prefetch(PREFETCH);
  await channel.consume(name, 'tail');
  const next = async (): Promise<Incoming> => {
    await ready.wait();
    signal.throwIfAborted();
    const message = inbox.shift();
    if (message) return message;
    throw isChannelError(lost) ? lost : new ConnectionError(`Stopped watching '${watched}': ${messageOf(lost)}`);
  };
  return { name, channel, next };
}

function lines(message: Returned, flags: Flags): string[] {
  const { exchange, routingKey, properties } = message;
  const receivedAt = new Date().toISOString();
  if (flags.json) return [json({ receivedAt, exchange, routingKey, properties, ...bodyFields(message) })];
  return [
    [receivedAt, properties.messageId ?? '(no id)', route(message)].join('  '),
    ...contentLines(message, pickHeaders(properties.headers, isPublisherHeader), flags.full),
  ];
}
