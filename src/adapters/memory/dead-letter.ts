import type { Table } from '../../core/transport/wire.js';
import type { Death, DeathReason, Message } from './message.js';
import type { DeadLetterSettings } from './queue-settings.js';

/** The message as `queue` passes it on: readdressed, without its expiration, and with this death on record. */
export function toDeadLetter(
  message: Message,
  queue: string,
  reason: DeathReason,
  target: DeadLetterSettings,
  now: number,
): Message {
  const { expiration, ...properties } = message.properties;
  const earlier = message.deaths.find((death) => death.queue === queue && death.reason === reason);
  const death: Death = earlier
    ? { ...earlier, count: earlier.count + 1 }
    : {
        count: 1,
        reason,
        queue,
        time: { '!': 'timestamp', value: Math.floor(now / 1000) },
        exchange: message.exchange,
        'routing-keys': [message.routingKey, ...message.cc],
        ...(expiration !== undefined && { 'original-expiration': expiration }),
      };
  const deaths = [death, ...message.deaths.filter((other) => other !== earlier)];

  const headers: Table = { ...properties.headers, 'x-death': deaths };
  for (const which of message.deaths.length === 0 ? ['first', 'last'] : ['last']) {
    headers[`x-${which}-death-queue`] = queue;
    headers[`x-${which}-death-reason`] = reason;
    headers[`x-${which}-death-exchange`] = message.exchange;
  }

  const letter = { ...message, exchange: target.exchange, properties: { ...properties, headers }, deaths };
  if (target.routingKey === undefined) return letter;
  return { ...letter, routingKey: target.routingKey, cc: [], bcc: [] };
}

/** Whether the letter would return to a queue without any consumer having rejected it on the way round. */
export function wouldCycle(letter: Message, queue: string): boolean {
  for (const death of letter.deaths) {
    if (death.reason === 'rejected') return false;
    if (death.queue === queue) return true;
  }
  return false;
}
