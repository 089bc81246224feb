import type { Selection, TailSource } from './source.js';

/** Binds the queue to the exchange itself. The broker then counts every selected message as routed. */
export function bindingSource({ exchange: source, keys, headers }: Selection): TailSource {
  return {
    async attach({ name: destination, channel }) {
      const args = { 'x-match': 'all', ...headers };
      for (const routingKey of keys)
        await channel.bind({ source, destination, destinationType: 'queue', routingKey, arguments: args });
    },
    read: (delivery) => delivery,
  };
}
