// Leaves a message with an hour to live and a timer behind, and closes its connection from an unreferenced timer.
import { parseEndpoints } from '../../../src/core/connection/endpoint.js';
import { MemoryBroker } from '../../../src/adapters/memory/memory-broker.js';

const broker = new MemoryBroker();
const listener = { lost: () => undefined, blocked: () => undefined };
const connection = await broker.connect(parseEndpoints('memory://')[0]!, '', listener, new AbortController().signal);
const channel = await connection.openChannel({});
await channel.declareQueue({ name: 'q', durable: true, exclusive: false, autoDelete: false, arguments: {} });
const properties = { expiration: '3600000' };
channel.publish({ exchange: '', routingKey: 'q', mandatory: true, properties, body: Buffer.alloc(0) });
broker.clock.after(3_600_000, () => undefined);
setTimeout(() => void connection.close().then(() => console.log('closed')), 200).unref();
