import { describe, test } from '@jest/globals';
import { parseEndpoints } from '../../src/core/connection/endpoint.js';
import type { Transport } from '../../src/core/transport/transport.js';
import { AmqplibTransport } from '../../src/adapters/amqplib/amqplib-transport.js';
import { MemoryBroker } from '../../src/adapters/memory/memory-broker.js';
import { brokerVersion, parseVersion, type Version } from '../support/broker-version.js';
import { brokerUrl } from '../support/index.js';
import { Client } from './client.js';

type It = (title: string, run: (client: Client) => Promise<void>) => void;

const brokers: { name: string; url: string; version: Version; transport(): Transport }[] = [
  { name: 'memory://', url: 'memory://', version: parseVersion('4.2'), transport: () => new MemoryBroker() },
  { name: 'RabbitMQ', url: brokerUrl(), version: await brokerVersion(), transport: () => new AmqplibTransport() },
];

/**
 * Runs the same tests against the in-process broker and against RabbitMQ. They may branch on the version, never on
 * which of the two they have: where the two differ, RabbitMQ is right.
 */
export function contract(subject: string, define: (it: It, version: Version) => void): void {
  for (const { name, url, version, transport } of brokers) {
    const it: It = (title, run) =>
      test(title, async () => {
        const client = new Client(transport(), parseEndpoints(url)[0]!);
        try {
          await run(await client.start());
        } finally {
          await client.stop();
        }
      });
    describe(`${subject} on ${name}`, () => define(it, version));
  }
}
