import { describe, test } from '@jest/globals';
import { connect } from 'amqplib';
import { parseEndpoints } from '../../src/core/connection/endpoint.js';
import type { Transport } from '../../src/core/transport/transport.js';
import { AmqplibTransport } from '../../src/adapters/amqplib/amqplib-transport.js';
import { MemoryBroker } from '../../src/adapters/memory/memory-broker.js';
import { brokerUrl } from '../support/index.js';
import { Client } from './client.js';

/** The RabbitMQ release that a broker is, or behaves as. */
interface Version {
  readonly major: number;
  readonly minor: number;
}

type It = (title: string, run: (client: Client) => Promise<void>) => void;

async function serverVersion(): Promise<Version> {
  const model = await connect(brokerUrl());
  const [major, minor] = model.connection.serverProperties.version.split('.').map(Number);
  await model.close();
  return { major: major!, minor: minor! };
}

const brokers: { name: string; url: string; version: Version; transport(): Transport }[] = [
  { name: 'memory://', url: 'memory://', version: { major: 4, minor: 2 }, transport: () => new MemoryBroker() },
  { name: 'RabbitMQ', url: brokerUrl(), version: await serverVersion(), transport: () => new AmqplibTransport() },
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
