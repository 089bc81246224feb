import { expect } from '@jest/globals';
import type { MessageProperties } from '../../src/core/transport/wire.js';
import { unique } from '../support/index.js';
import { binding, bodies, QUEUE_TYPES } from './client.js';
import { contract } from './contract.js';

const REJECT = { 'x-overflow': 'reject-publish' };

contract('publishing', (it, { major }) => {
  it('every publish of a burst is confirmed, and they arrive in order', async (client) => {
    const queue = await client.queue();
    const texts = Array.from({ length: 1000 }, (_, index) => String(index));
    expect(await Promise.all(texts.map((text) => client.main.publish('', queue, text)))).not.toContain(false);
    const consumer = await client.consumer(queue);
    await consumer.delivery(texts.length);
    expect(bodies(consumer.delivered)).toEqual(texts);
  });

  it('a channel without confirms hears none', async (client) => {
    const queue = await client.queue();
    const probe = await client.open(client.connection, false);
    void probe.publish('', queue, 'a').catch(() => undefined);
    await probe.take(queue);
    expect(probe.events).toEqual([]);
  });

  it('an unroutable message is confirmed, after its return if it is mandatory', async (client) => {
    const { main } = client;
    const exchange = await client.exchange('direct');
    const properties = { messageId: 'id', headers: { a: 1 } };
    expect(await main.publish(exchange, 'key', 'dropped', {}, false)).toBe(true);
    expect(await main.publish(exchange, 'key', 'returned', properties)).toBe(true);
    expect(main.events).toEqual(['confirmed', 'returned', 'confirmed']);
    expect(main.returned).toEqual([{ exchange, routingKey: 'key', properties, body: Buffer.from('returned') }]);
  });

  for (const type of QUEUE_TYPES) {
    it(`a ${type} queue keeps every property, header type and byte`, async (client) => {
      const queue = await client.queue({ 'x-queue-type': type });
      const properties: MessageProperties = {
        contentType: 'application/octet-stream',
        contentEncoding: 'identity',
        deliveryMode: 2,
        priority: 3,
        correlationId: 'correlation',
        replyTo: 'replies',
        expiration: '600000',
        messageId: 'id',
        timestamp: 1_700_000_000,
        type: 'type',
        userId: client.endpoint.username,
        appId: 'app',
        headers: {
          text: 'grüße',
          numbers: [0, -1, 300, 70_000, 2 ** 40, 1.5],
          yes: true,
          nothing: null,
          bytes: Buffer.from([0, 255]),
          nested: { list: [{ a: 'b' }] },
          time: { '!': 'timestamp', value: 1_700_000_000 },
        },
      };
      const body = Buffer.from([0, 206, 255]);
      await client.main.publish('', queue, body, properties);
      const message = await client.main.take(queue);
      // Before 4.0, a quorum queue also counts the first delivery of a get.
      if (major < 4) delete message.properties.headers?.['x-delivery-count'];
      expect(message).toEqual({ tag: 1, redelivered: false, exchange: '', routingKey: queue, properties, body });
    });
  }

  it('a message without properties gains none', async (client) => {
    const queue = await client.queue();
    await client.main.send(queue, 'a');
    expect((await client.main.take(queue)).properties).toEqual({});
  });

  it('header values change as the wire changes them', async (client) => {
    const queue = await client.queue();
    const headers = { absent: undefined, date: new Date(), map: new Map([[1, 2]]), typed: { '!': 'int', value: 7 } };
    await client.main.publish('', queue, '', { headers });
    const { properties, body } = await client.main.take(queue);
    expect(Object.entries(properties.headers!).sort()).toEqual([
      ['date', {}],
      ['map', {}],
      ['typed', 7],
    ]);
    expect(body).toHaveLength(0);
  });

  it('nothing is shared between the publisher, the queues and the deliveries', async (client) => {
    const { main } = client;
    const exchange = await client.exchange('fanout');
    const [first, second] = [await client.bound(exchange), await client.bound(exchange)];
    const spoil = (body: Buffer, headers: unknown): void => {
      body.fill('!');
      (headers as { list: number[] }).list.push(2);
    };
    const [body, headers] = [Buffer.from('body'), { list: [1] }];
    const confirmed = main.publish(exchange, '', body, { headers });
    spoil(body, headers);
    await confirmed;
    for (const queue of [first, second, first]) {
      const message = await main.take(queue);
      expect([message.body.toString(), message.properties.headers]).toEqual(['body', { list: [1] }]);
      spoil(message.body, message.properties.headers);
      main.channel.reject(message.tag, true);
    }
  });

  const unencodable: Record<string, [routingKey: string, MessageProperties]> = {
    'a routing key of 256 bytes': ['é'.repeat(128), {}],
    'a message id of 256 bytes': ['', { messageId: 'a'.repeat(256) }],
    'an integer header of more than 64 bits': ['', { headers: { a: 2n ** 63n } }],
    'a function in a header': ['', { headers: { a: [() => 1] } }],
    'a header name of 256 bytes': ['', { headers: { ['a'.repeat(256)]: 1 } }],
    'more headers than a frame holds': ['', { headers: { a: 'a'.repeat(128 * 1024) } }],
    'a priority of 256': ['', { priority: 256 }],
  };
  for (const [what, [routingKey, properties]] of Object.entries(unencodable)) {
    it(`${what} throws, and uses no sequence number`, async (client) => {
      const queue = await client.queue();
      const message = { exchange: '', routingKey, mandatory: false, properties, body: Buffer.alloc(0) };
      expect(() => client.main.channel.publish(message)).toThrow();
      expect(await client.main.send(queue, 'a')).toEqual([true]);
    });
  }

  it('a missing or internal exchange closes the channel', async (client) => {
    const [missing, internal] = [unique('missing'), await client.exchange('fanout', { internal: true })];
    expect(await client.refusal((_, probe) => probe.publish(missing, '', 'a'))).toBe(
      `404 NOT_FOUND - no exchange '${missing}' in vhost '/'`,
    );
    expect(await client.refusal((_, probe) => probe.publish(internal, '', 'a'))).toBe(
      `403 ACCESS_REFUSED - cannot publish to internal exchange '${internal}' in vhost '/'`,
    );
  });

  it('a foreign userId, a bad expiration or a CC that is no list closes the channel', async (client) => {
    const queue = await client.queue();
    const refusal = (properties: MessageProperties) =>
      client.refusal((_, probe) => probe.publish('', queue, 'a', properties));
    expect(await refusal({ userId: 'other' })).toBe(
      `406 PRECONDITION_FAILED - user_id property set to 'other' but authenticated user was '${client.endpoint.username}'`,
    );
    for (const expiration of ['soon', '', '-1', '1.5', '10s']) {
      expect(await refusal({ expiration })).toContain(`406 PRECONDITION_FAILED - invalid expiration '${expiration}'`);
    }
    expect(await refusal({ headers: { CC: 'key' } })).toMatch(/^406 .*unacceptable_type_in_header/);
    expect(await client.contents(queue)).toEqual([]);
  });

  it('what follows a publish that closed the channel is dropped', async (client) => {
    const queue = await client.queue();
    await client.refusal((_, probe) => Promise.all([probe.publish(unique('missing'), '', ''), probe.send(queue, 'a')]));
    expect(await client.contents(queue)).toEqual([]);
  });

  // 3.x takes 128 MiB.
  if (major >= 4) {
    it('a body above 16 MiB closes the channel', async (client) => {
      expect(await client.refusal((_, probe) => probe.publish('', '', Buffer.alloc(2 ** 24 + 1)))).toBe(
        '406 PRECONDITION_FAILED - message size 16777217 is larger than configured max size 16777216',
      );
    });
  }

  it('a full classic queue refuses publishes until there is room', async (client) => {
    const queue = await client.queue({ 'x-max-length': 2, ...REJECT });
    expect(await client.main.send(queue, 'a', 'b', 'c')).toEqual([true, true, false]);
    await client.main.take(queue);
    expect(await client.main.send(queue, 'd', 'e')).toEqual([true, false]);
    expect(await client.contents(queue)).toEqual(['b', 'd']);
    expect(client.main.returned).toEqual([]);
  });

  it('a full quorum queue takes one message too many, and then refuses publishes until it has drained', async (client) => {
    const { main } = client;
    const queue = await client.queue({ 'x-queue-type': 'quorum', 'x-max-length': 2, ...REJECT });
    expect(await main.send(queue, 'a', 'b', 'c')).toEqual([true, true, true]);
    // The queue tells the channel that it is full only after the confirm.
    await main.depth(queue, 3);
    expect(await main.send(queue, 'd')).toEqual([false]);
    expect(await client.contents(queue)).toEqual(['a', 'b', 'c']);
    await main.depth(queue, 0);
    expect(await main.send(queue, 'e')).toEqual([true]);
  });

  it('x-max-length-bytes counts bodies', async (client) => {
    const queue = await client.queue({ 'x-max-length-bytes': 5, ...REJECT });
    expect(await client.main.send(queue, 'abc', 'def', 'gh')).toEqual([true, false, true]);
  });

  it('one full queue makes a nack, though the others keep the message', async (client) => {
    const exchange = await client.exchange('fanout');
    const [roomy, full] = [await client.bound(exchange), await client.queue({ 'x-max-length': 0, ...REJECT })];
    await client.main.channel.bind(binding(exchange, full));
    expect(await client.main.publish(exchange, '', 'a')).toBe(false);
    expect(bodies([await client.main.take(roomy)])).toEqual(['a']);
  });
});
