import { ConfigError } from '../../core/errors.js';
import { matchesHeaders, matchesTopic, topicWords } from '../../core/topology/matching.js';
import type { BindingDeclaration, MessageProperties, Table } from '../../core/transport/wire.js';
import type { Selection, TailQueue, TailSource } from './source.js';

const TRACE_EXCHANGE = 'amq.rabbitmq.trace';

/** The headers in which the trace describes a publish. */
interface TraceHeaders {
  readonly exchange_name: string;
  readonly routing_keys: readonly string[];
  /** By AMQP's own names, such as `content_type`. */
  readonly properties: Table;
}

/** Reads RabbitMQ's firehose tracer, which copies a message after it is routed and so changes no publisher's outcome. */
export function traceSource({ exchange, keys, headers }: Selection): TailSource {
  const patterns = keys.map(topicWords);
  const wantedHeaders = { 'x-match': 'all-with-x', ...headers };
  const traceKey = `publish.${exchange}`;
  return {
    async attach(queue) {
      if (!(await isTracing(queue))) {
        throw new ConfigError(
          'The broker does not trace this vhost. Run `rabbitmqctl trace_on -p <vhost>` on each node, or add --bind. With --bind, a message that no other queue takes counts as routed, so its publisher gets no error and it is lost.',
        );
      }
      await queue.channel.bind(traceBinding(queue, traceKey));
    },
    read({ routingKey: key, properties: trace, body }) {
      if (key !== traceKey) return undefined;
      const { exchange_name, routing_keys, properties: named } = trace.headers as unknown as TraceHeaders;
      const properties = camelCased(named);
      const isSelected =
        routing_keys.map(topicWords).some((words) => patterns.some((pattern) => matchesTopic(pattern, words))) &&
        matchesHeaders(wantedHeaders, properties.headers);
      return isSelected ? { exchange: exchange_name, routingKey: routing_keys[0]!, properties, body } : undefined;
    },
  };
}

/**
 * AMQP cannot ask whether tracing is on, so the command sends two messages to its own queue. The broker traces the
 * delivery of the first before it reads the second, so with tracing that trace arrives between them.
 */
async function isTracing(queue: TailQueue): Promise<boolean> {
  const { name, channel } = queue;
  const probe = { exchange: '', routingKey: name, mandatory: false, properties: {}, body: Buffer.alloc(0) };
  const exchangeOfNext = async (): Promise<string> => {
    channel.publish(probe);
    const { tag, exchange } = await queue.next();
    channel.ack(tag, false);
    return exchange;
  };
  await channel.bind(traceBinding(queue, `deliver.${name}`));
  await exchangeOfNext();
  return (await exchangeOfNext()) === TRACE_EXCHANGE;
}

function traceBinding({ name }: TailQueue, routingKey: string): BindingDeclaration {
  return { source: TRACE_EXCHANGE, destination: name, destinationType: 'queue', routingKey, arguments: {} };
}

function camelCased(properties: Table): MessageProperties {
  const rename = (name: string): string => name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
  return Object.fromEntries(Object.entries(properties).map(([name, value]) => [rename(name), value]));
}
