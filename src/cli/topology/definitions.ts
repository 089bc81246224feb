import type { AppConnection } from '../read-app.js';
import { shieldsFor } from './shield.js';

/** The plan as `rabbitmqctl import_definitions` reads it. Temporary queues, and what must exist already, are left out. */
export function toDefinitions(app: AppConnection): object {
  const { plan } = app.config;
  const vhost = app.settings.endpoints[0]!.vhost;
  const temporary = new Set(plan.queues.filter(({ role }) => role === 'temporary').map(({ name }) => name));
  return {
    policies: shieldsFor(app).map((policy) => ({ vhost, ...policy })),
    exchanges: plan.exchanges
      .filter(({ declare }) => declare)
      .map(({ name, type, durable, autoDelete, internal, arguments: args }) => ({
        vhost,
        name,
        type,
        durable,
        auto_delete: autoDelete,
        internal,
        arguments: args,
      })),
    queues: plan.queues
      .filter(({ name, declare }) => declare && !temporary.has(name))
      .map(({ name, durable, autoDelete, arguments: args }) => ({
        vhost,
        name,
        durable,
        auto_delete: autoDelete,
        arguments: args,
      })),
    bindings: plan.bindings
      .filter(({ destination, destinationType }) => destinationType === 'exchange' || !temporary.has(destination))
      .map(({ source, destination, destinationType, routingKey, arguments: args }) => ({
        vhost,
        source,
        destination,
        destination_type: destinationType,
        routing_key: routingKey,
        arguments: args,
      })),
  };
}
