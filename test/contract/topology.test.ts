import { expect } from '@jest/globals';
import type { ExchangeDeclaration, QueueDeclaration, Table } from '../../src/core/transport/wire.js';
import { unique, until } from '../support/index.js';
import { binding, bodies, type Client, exchangeDeclaration, QUEUE_TYPES, queueDeclaration } from './client.js';
import { contract } from './contract.js';

const QUORUM = { 'x-queue-type': 'quorum' };

/** Waits until checking the queue, from a new channel each time, answers 404. */
function gone(client: Client, queue: string, connection = client.connection): Promise<unknown> {
  return until(async () => {
    const { channel } = await client.open(connection);
    const replyCode = await channel.checkQueue(queue).catch((error: { replyCode: number }) => error.replyCode);
    await channel.close();
    return replyCode === 404;
  });
}

contract('topology', (it, { atLeast }) => {
  const queueConflicts: [current: Table, received: Partial<QueueDeclaration>, name: string, values: string][] = [
    [{}, { durable: false }, 'durable', "'false' but current is 'true'"],
    [{}, { autoDelete: true }, 'auto_delete', "'true' but current is 'false'"],
    [
      { 'x-message-ttl': 1000 },
      { arguments: { 'x-message-ttl': 2000 } },
      'x-message-ttl',
      "'2000' but current is '1000'",
    ],
    [{ 'x-max-length': 5 }, {}, 'x-max-length', "none but current is the value '5' of type 'byte'"],
    [
      {},
      { arguments: { 'x-message-ttl': 1000 } },
      'x-message-ttl',
      "the value '1000' of type 'short' but current is none",
    ],
    [
      {},
      { arguments: { 'x-expires': 100000 } },
      'x-expires',
      "the value '100000' of type 'signedint' but current is none",
    ],
    [
      { 'x-dead-letter-exchange': 'x' },
      {},
      'x-dead-letter-exchange',
      "none but current is the value 'x' of type 'longstr'",
    ],
    [
      { 'x-single-active-consumer': true },
      {},
      'x-single-active-consumer',
      "none but current is the value 'true' of type 'bool'",
    ],
    [{ 'x-queue-type': 'classic' }, { arguments: QUORUM }, 'x-queue-type', "'quorum' but current is 'classic'"],
    [QUORUM, { arguments: { 'x-queue-type': 'classic' } }, 'x-queue-type', "'classic' but current is 'quorum'"],
    [
      { ...QUORUM, 'x-delivery-limit': 3 },
      { arguments: { ...QUORUM, 'x-delivery-limit': 4 } },
      'x-delivery-limit',
      "'4' but current is '3'",
    ],
  ];
  for (const [current, received, name, values] of queueConflicts) {
    it(`redeclaring a queue names ${name}: received ${values}`, async (client) => {
      const queue = await client.queue(current);
      expect(await client.refusal((channel) => channel.declareQueue(queueDeclaration(queue, {}, received)))).toBe(
        `406 PRECONDITION_FAILED - inequivalent arg '${name}' for queue '${queue}' in vhost '/': received ${values}`,
      );
    });
  }

  it('of several differences, the same one is named first', async (client) => {
    const queue = await client.queue({ 'x-queue-type': 'classic' });
    const args: Table = {
      'x-message-ttl': 1000,
      'x-dead-letter-exchange': '',
      'x-max-length': 5,
      'x-overflow': 'reject-publish',
      'x-single-active-consumer': true,
      ...QUORUM,
    };
    for (const name of Object.keys(args)) {
      expect(await client.refusal((channel) => channel.declareQueue(queueDeclaration(queue, args)))).toContain(
        `inequivalent arg '${name}'`,
      );
      delete args[name];
    }
  });

  const exchangeConflicts: [received: Partial<ExchangeDeclaration>, name: string, values: string][] = [
    [{ type: 'direct' }, 'type', "'direct' but current is 'topic'"],
    [{ durable: true }, 'durable', "'true' but current is 'false'"],
    [{ autoDelete: true }, 'auto_delete', "'true' but current is 'false'"],
    [{ internal: true }, 'internal', "'true' but current is 'false'"],
    [
      { arguments: { 'alternate-exchange': 'x' } },
      'alternate-exchange',
      "the value 'x' of type 'longstr' but current is none",
    ],
  ];
  for (const [received, name, values] of exchangeConflicts) {
    it(`redeclaring an exchange names ${name}`, async (client) => {
      const exchange = await client.exchange('topic');
      const declaration = exchangeDeclaration(exchange, 'topic', received);
      expect(await client.refusal((channel) => channel.declareExchange(declaration))).toBe(
        `406 PRECONDITION_FAILED - inequivalent arg '${name}' for exchange '${exchange}' in vhost '/': received ${values}`,
      );
    });
  }

  it('an equivalent declaration keeps messages and bindings, and unknown arguments do not count', async (client) => {
    const { main } = client;
    const exchange = await client.exchange('fanout');
    const queue = await client.bound(exchange);
    await main.publish(exchange, '', 'a');
    await main.channel.declareExchange(exchangeDeclaration(exchange, 'fanout', { arguments: { note: 1 } }));
    await main.channel.declareQueue(queueDeclaration(queue, { 'x-queue-type': 'classic', note: 1 }));
    await main.publish(exchange, '', 'b');
    expect(await client.contents(queue)).toEqual(['a', 'b']);
  });

  const invalid: [args: Table, rest: Partial<QueueDeclaration>, says: string][] = [
    [QUORUM, { autoDelete: true }, "invalid property 'auto-delete'"],
    [QUORUM, { exclusive: true }, "invalid property 'exclusive-owner'"],
    [{ ...QUORUM, 'x-max-priority': 5 }, {}, "invalid arg 'x-max-priority'"],
    [{ 'x-delivery-limit': 5 }, {}, "invalid arg 'x-delivery-limit'"],
    [{ 'x-message-ttl': -1 }, {}, "invalid arg 'x-message-ttl'"],
    [{ 'x-max-length': '5' }, {}, "invalid arg 'x-max-length'"],
    [{ 'x-overflow': 'spill' }, {}, "invalid arg 'x-overflow'"],
    [{ 'x-dead-letter-routing-key': 'key' }, {}, "invalid arg 'x-dead-letter-routing-key'"],
  ];
  if (atLeast(4, 3)) {
    it('a queue that is neither durable nor exclusive ends the connection', async (client) => {
      const declaration = queueDeclaration(unique('q'), {}, { durable: false });
      expect(await client.refusal((channel) => channel.declareQueue(declaration))).toMatch(
        /^541 INTERNAL_ERROR - Feature `transient_nonexcl_queues` is deprecated/,
      );
      await until(() => client.lost.length === 1);
    });
  } else invalid.push([QUORUM, { durable: false }, "invalid property 'non-durable'"]);
  for (const [args, rest, says] of invalid) {
    it(`a queue is refused with ${says}`, async (client) => {
      const name = unique('q');
      expect(await client.refusal((channel) => channel.declareQueue(queueDeclaration(name, args, rest)))).toContain(
        `406 PRECONDITION_FAILED - ${says} for queue '${name}' in vhost '/'`,
      );
    });
  }

  it('what does not exist is a 404', async (client) => {
    const [exchange, queue, missing] = [await client.exchange('topic'), await client.queue(), unique('missing')];
    const noQueue = `404 NOT_FOUND - no queue '${missing}' in vhost '/'`;
    const noExchange = `404 NOT_FOUND - no exchange '${missing}' in vhost '/'`;
    expect(await client.refusal((channel) => channel.checkQueue(missing))).toBe(noQueue);
    expect(await client.refusal((channel) => channel.consume(missing, 'tag'))).toBe(noQueue);
    expect(await client.refusal((channel) => channel.get(missing))).toBe(noQueue);
    expect(await client.refusal((channel) => channel.purge(missing))).toBe(noQueue);
    expect(await client.refusal((channel) => channel.bind(binding(exchange, missing)))).toBe(noQueue);
    expect(await client.refusal((channel) => channel.bind(binding(missing, queue)))).toBe(noExchange);
    expect(await client.refusal((channel) => channel.checkExchange(missing))).toBe(noExchange);
  });

  it('removing what does not exist succeeds', async ({ main }) => {
    await main.channel.deleteQueue(unique('missing'));
    await main.channel.unbind(binding(unique('missing'), unique('missing')));
    await main.channel.cancel('missing');
    expect(main.closedBy).toBeUndefined();
  });

  it('the default exchange and amq.* names are reserved', async (client) => {
    const queue = await client.queue();
    const onDefault = '403 ACCESS_REFUSED - operation not permitted on the default exchange';
    expect(await client.refusal((channel) => channel.bind(binding('', queue)))).toBe(onDefault);
    expect(await client.refusal((channel) => channel.checkExchange(''))).toBe(onDefault);
    expect(await client.refusal((channel) => channel.declareExchange(exchangeDeclaration('', 'direct')))).toBe(
      onDefault,
    );
    expect(await client.refusal((channel) => channel.declareExchange(exchangeDeclaration('amq.mine', 'topic')))).toBe(
      "403 ACCESS_REFUSED - exchange name 'amq.mine' contains reserved prefix 'amq.*'",
    );
    expect(await client.refusal((channel) => channel.declareQueue(queueDeclaration('amq.mine')))).toBe(
      "403 ACCESS_REFUSED - queue name 'amq.mine' contains reserved prefix 'amq.*'",
    );
    await client.main.channel.declareExchange(exchangeDeclaration('amq.topic', 'topic', { durable: true }));
  });

  it('an exclusive queue is locked to other connections, which may still publish to it', async (client) => {
    const exclusive = { exclusive: true, durable: false };
    const queue = await client.queue({}, exclusive);
    const other = await client.connect();
    const refusals = [
      await client.refusal((channel) => channel.declareQueue(queueDeclaration(queue, {}, exclusive)), other),
      await client.refusal((channel) => channel.checkQueue(queue), other),
      await client.refusal((channel) => channel.consume(queue, 'tag'), other),
      await client.refusal((channel) => channel.bind(binding('amq.direct', queue)), other),
      await client.refusal((channel) => channel.deleteQueue(queue), other),
      await client.refusal((channel) => channel.declareQueue(queueDeclaration(queue))),
    ];
    for (const refusal of refusals) {
      expect(refusal).toContain(`405 RESOURCE_LOCKED - cannot obtain exclusive access to locked queue '${queue}'`);
    }
    await (await client.open(other)).send(queue, 'a');
    expect(await client.contents(queue)).toEqual(['a']);
  });

  for (const ending of ['close', 'destroy'] as const) {
    it(`an exclusive queue outlives its channel, but not its connection's ${ending}()`, async (client) => {
      const queue = await client.queue({}, { exclusive: true, durable: false });
      await client.main.channel.close();
      await (await client.open()).channel.checkQueue(queue);
      await client.connection[ending]();
      await gone(client, queue, await client.connect());
    });
  }

  it('an auto-delete queue goes with its last consumer', async (client) => {
    const queue = await client.queue({}, { autoDelete: true });
    const [first, second] = [await client.consumer(queue), await client.consumer(queue)];
    await first.channel.cancel('consumer');
    expect(await client.main.channel.checkQueue(queue)).toEqual({ messages: 0, consumers: 1 });
    await second.channel.close();
    await gone(client, queue);
  });

  it('an auto-delete exchange goes with its last binding', async (client) => {
    const exchange = await client.exchange('fanout', { autoDelete: true });
    const [first, second] = [await client.bound(exchange), await client.bound(exchange)];
    await client.main.channel.unbind(binding(exchange, first));
    await client.main.channel.checkExchange(exchange);
    await client.main.channel.deleteQueue(second);
    expect(await client.refusal((channel) => channel.checkExchange(exchange))).toMatch(/^404 /);
  });

  it('a queue that is deleted and declared again has no messages and no bindings', async (client) => {
    const { main } = client;
    const exchange = await client.exchange('fanout');
    const queue = await client.bound(exchange);
    await main.publish(exchange, '', 'before');
    await main.channel.deleteQueue(queue);
    await main.channel.declareQueue(queueDeclaration(queue));
    await main.publish(exchange, '', 'after');
    expect(await client.contents(queue)).toEqual([]);
    expect(bodies(main.returned)).toEqual(['after']);
  });

  for (const type of QUEUE_TYPES) {
    it(`stats and purge of a ${type} queue leave unacked messages out`, async (client) => {
      const { main } = client;
      const queue = await client.queue({ 'x-queue-type': type });
      await main.send(queue, 'a', 'b', 'c');
      const consumer = await client.consumer(queue, 1);
      await consumer.delivery(1);
      await main.depth(queue, 2);
      expect(await main.channel.checkQueue(queue)).toEqual({ messages: 2, consumers: 1 });
      expect(await main.channel.purge(queue)).toBe(2);
      await consumer.channel.close();
      expect(bodies([await main.take(queue)])).toEqual(['a']);
    });
  }
});
