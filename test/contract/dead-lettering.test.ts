import { expect } from '@jest/globals';
import type { Incoming } from '../../src/core/transport/wire.js';
import { unique } from '../support/index.js';
import { bodies, type Client, deadLetterTo, QUEUE_TYPES } from './client.js';
import { contract } from './contract.js';

const deaths = (message: Incoming) => message.properties.headers?.['x-death'] as Record<string, unknown>[];
const time = { '!': 'timestamp', value: expect.closeTo(Date.now() / 1000, -4) };

for (const type of QUEUE_TYPES) {
  contract(`dead-lettering from a ${type} queue`, (it, { major, atLeast }) => {
    it('a rejected message is readdressed, and says where it died', async (client) => {
      const { main } = client;
      const [queue, dead] = await client.withDeadLetters(type);
      await main.publish('', queue, 'a', { messageId: 'id', headers: { mine: 1 } });
      main.channel.reject((await main.take(queue)).tag, false);
      const letter = await main.take(dead);
      expect(letter).toMatchObject({
        exchange: '',
        routingKey: dead,
        redelivered: false,
        properties: { messageId: 'id' },
      });
      const where = (which: string) => ({
        [`x-${which}-death-exchange`]: '',
        [`x-${which}-death-queue`]: queue,
        [`x-${which}-death-reason`]: 'rejected',
      });
      const death = { count: 1, reason: 'rejected', queue, time, exchange: '', 'routing-keys': [queue] };
      const headers = { mine: 1, 'x-death': [death], ...where('first') };
      // x-last-death-* came with 3.13.
      if (major < 4) expect(letter.properties.headers).toMatchObject(headers);
      else expect(letter.properties.headers).toEqual({ ...headers, ...where('last') });
    });

    it("a queue's time to live expires messages in order, and never early", async (client) => {
      const [queue, dead] = await client.withDeadLetters(type, { 'x-message-ttl': 100 });
      const consumer = await client.consumer(dead);
      const start = client.transport.clock.now();
      await client.main.send(queue, 'a', 'b');
      expect(deaths(await consumer.delivery(1))).toMatchObject([{ reason: 'expired', queue }]);
      expect(client.transport.clock.now() - start).toBeGreaterThanOrEqual(99);
      await consumer.delivery(2);
      expect(bodies(consumer.delivered)).toEqual(['a', 'b']);
    });

    it("a message's shorter expiration wins, and moves into x-death", async (client) => {
      const [queue, dead] = await client.withDeadLetters(type, { 'x-message-ttl': 600_000 });
      await client.main.publish('', queue, 'a', { expiration: '20' });
      const letter = await client.main.take(dead);
      expect(letter.properties.expiration).toBeUndefined();
      expect(deaths(letter)).toMatchObject([{ reason: 'expired', 'original-expiration': '20' }]);
    });

    it('messages expire only at the head, and not while they are unacked', async (client) => {
      const { main } = client;
      const [queue, dead] = await client.withDeadLetters(type);
      const consumer = await client.consumer(queue, 1);
      await main.publish('', queue, 'held', { expiration: '200' });
      await consumer.delivery(1);
      await main.send(queue, 'head');
      await main.publish('', queue, 'behind', { expiration: '1' });
      await main.publish('', await client.queue(deadLetterTo(dead)), 'later', { expiration: '250' });
      expect(bodies([await main.take(dead)])).toEqual(['later']);
      await main.depth(queue, 2);
      consumer.channel.ack(1, false);
      expect(bodies([await consumer.delivery(2), await main.take(dead)])).toEqual(['head', 'behind']);
    });

    it('a full queue drops its oldest message by default', async (client) => {
      const [queue, dead] = await client.withDeadLetters(type, { 'x-max-length': 2 });
      expect(await client.main.send(queue, ...'abc')).toEqual([true, true, true]);
      const letter = await client.main.take(dead);
      expect([bodies([letter]), deaths(letter)]).toMatchObject([['a'], [{ reason: 'maxlen' }]]);
      expect(await client.contents(queue)).toEqual(['b', 'c']);
    });

    it('a retry loop counts its deaths, the latest first', async (client) => {
      const { main } = client;
      const [queue, retry] = [unique('work'), unique('retry')];
      await client.queue({ 'x-queue-type': type, ...deadLetterTo(retry) }, { name: queue });
      await client.queue({ 'x-queue-type': type, 'x-message-ttl': 10, ...deadLetterTo(queue) }, { name: retry });
      await main.send(queue, 'a');
      for (let round = 0; round < 2; round++) main.channel.reject((await main.take(queue)).tag, false);
      const message = await main.take(queue);
      expect(deaths(message)).toMatchObject([
        { queue: retry, reason: 'expired', count: 2 },
        { queue, reason: 'rejected', count: 2 },
      ]);
      expect(message.properties.headers).toMatchObject({ 'x-first-death-queue': queue });
      // From 4.0 to 4.2, a quorum queue presents the rejections in quorum queues as earlier deliveries.
      const counted = type === 'quorum' && major >= 4 && !atLeast(4, 3);
      expect(message.redelivered).toBe(counted);
      expect(message.properties.headers?.['x-delivery-count'] || 0).toBe(counted ? 2 : 0);
    });

    it('a letter for a missing exchange is dropped, and the channel stays open', async (client) => {
      const { main } = client;
      const queue = await client.queue({ 'x-queue-type': type, 'x-dead-letter-exchange': unique('missing') });
      await main.send(queue, 'a');
      main.channel.reject((await main.take(queue)).tag, false);
      expect(await client.contents(queue)).toEqual([]);
    });
  });
}

contract('dead-lettering', (it, { major, minor, atLeast }) => {
  /** Gives back the first message, `times` times, in a way that counts against the delivery limit: from 4.3, no nack does. */
  async function fail(client: Client, queue: string, times: number): Promise<Incoming[]> {
    const seen = [];
    let consumer = await client.consumer(queue, 1);
    while (seen.length < times) {
      const message = await consumer.delivery(atLeast(4, 3) ? 1 : seen.length + 1);
      seen.push(message);
      if (atLeast(4, 3)) {
        await consumer.channel.close();
        consumer = await client.consumer(queue, 1);
      } else consumer.channel.reject(message.tag, true);
    }
    return seen;
  }

  it('without a routing key of its own, a letter keeps all its keys', async (client) => {
    const exchange = await client.exchange('direct');
    const queue = await client.queue({ 'x-dead-letter-exchange': exchange, 'x-message-ttl': 0 });
    const [dead, copy] = [await client.bound(exchange, queue), await client.bound(exchange, 'cc')];
    await client.main.publish('', queue, 'a', { headers: { CC: ['cc'] } });
    for (const letter of [await client.main.take(dead), await client.main.take(copy)]) {
      expect(letter).toMatchObject({ exchange, routingKey: queue, properties: { headers: { CC: ['cc'] } } });
      expect(deaths(letter)).toMatchObject([{ 'routing-keys': [queue, 'cc'] }]);
    }
  });

  it('with a routing key of its own, a letter is not copied to CC again', async (client) => {
    const [queue, dead] = await client.withDeadLetters('classic', { 'x-message-ttl': 0 });
    const copy = await client.queue();
    await client.main.publish('', queue, 'a', { headers: { CC: [copy] } });
    const letter = await client.main.take(dead);
    expect(await client.contents(copy)).toEqual(['a']);
    // The header itself stays from 3.13 on.
    expect(letter.properties.headers?.CC).toEqual(major < 4 && minor < 13 ? undefined : [copy]);
  });

  it('a time to live of 0 reaches only a consumer that is waiting', async (client) => {
    const [queue, dead] = await client.withDeadLetters('classic', { 'x-message-ttl': 0 });
    const consumer = await client.consumer(queue, 1);
    await client.main.send(queue, 'a', 'b');
    expect(bodies([await consumer.delivery(1), await client.main.take(dead)])).toEqual(['a', 'b']);
  });

  it('a requeued message keeps its old deadline', async (client) => {
    const { main } = client;
    const [queue, dead] = await client.withDeadLetters('classic');
    const consumer = await client.consumer(queue);
    await main.publish('', queue, 'held', { expiration: '100' });
    const { tag } = await consumer.delivery(1);
    await main.publish('', await client.queue(deadLetterTo(dead)), 'later', { expiration: '120' });
    await main.take(dead);
    consumer.channel.reject(tag, true);
    expect(bodies([await main.take(dead)])).toEqual(['held']);
  });

  it('a loop in which nobody rejects is cut', async (client) => {
    const { main } = client;
    const exchange = await client.exchange('fanout');
    const witness = await client.bound(exchange);
    const queue = await client.queue({ 'x-dead-letter-exchange': exchange, 'x-message-ttl': 0 });
    await main.channel.bind({
      source: exchange,
      destination: queue,
      destinationType: 'queue',
      routingKey: '',
      arguments: {},
    });
    const seen = [];
    for (const text of 'abc') {
      await main.send(queue, text);
      seen.push(await main.take(witness));
    }
    expect(bodies(seen)).toEqual([...'abc']);
  });

  it('reject-publish-dlx nacks the newest message and dead-letters it', async (client) => {
    const [queue, dead] = await client.withDeadLetters('classic', {
      'x-max-length': 1,
      'x-overflow': 'reject-publish-dlx',
    });
    expect(await client.main.send(queue, 'a', 'b')).toEqual([true, false]);
    expect(bodies([await client.main.take(dead)])).toEqual(['b']);
  });

  const safely = { 'x-dead-letter-strategy': 'at-least-once', 'x-overflow': 'reject-publish' };
  for (const [strategy, args] of Object.entries({ 'at-most-once': {}, 'at-least-once': safely })) {
    it(`a message past its delivery limit is dead-lettered ${strategy}`, async (client) => {
      const [queue, dead] = await client.withDeadLetters('quorum', { 'x-delivery-limit': 2, ...args });
      await client.main.send(queue, 'a');
      const consumer = await client.consumer(queue, 1);
      for (const count of [1, 2]) consumer.channel.reject((await consumer.delivery(count)).tag, true);
      await consumer.delivery(3);
      await consumer.channel.close();
      // From 4.3, only the close has counted so far.
      if (atLeast(4, 3)) await fail(client, queue, 2);
      const letter = await client.main.take(dead);
      expect(deaths(letter)).toMatchObject([{ reason: 'delivery_limit', queue, count: 1 }]);
      expect(letter.properties.headers).not.toHaveProperty('x-delivery-count');
      expect(await client.contents(queue)).toEqual([]);
    });
  }

  // 3.x has no default limit, does not know -1, and trusts a republished x-death.
  if (major < 4) return;

  it('the delivery limit is 20 by default', async (client) => {
    const [queue, dead] = await client.withDeadLetters('quorum');
    await client.main.send(queue, 'a');
    await fail(client, queue, 21);
    expect(deaths(await client.main.take(dead))).toMatchObject([{ reason: 'delivery_limit' }]);
  });

  it("rejections in an earlier quorum queue do not count against the next one's limit", async (client) => {
    const { main } = client;
    const [second, dead] = await client.withDeadLetters('quorum', { 'x-delivery-limit': 1 });
    const first = await client.queue({ 'x-queue-type': 'quorum', ...deadLetterTo(second) });
    await main.send(first, 'a');
    for (const requeue of [true, true, false]) main.channel.reject((await main.take(first)).tag, requeue);
    const counts = (await fail(client, second, 2)).map(({ properties }) => properties.headers?.['x-delivery-count']);
    expect(counts).toEqual([atLeast(4, 3) ? undefined : 1, 1]);
    await main.take(dead);
  });

  it('a delivery limit of -1 is none, and before 4.3 requeues to the back', async (client) => {
    const queue = await client.queue({ 'x-queue-type': 'quorum', 'x-delivery-limit': -1 });
    await client.main.send(queue, 'a', 'b');
    const consumer = await client.consumer(queue, 1);
    for (let count = 1; count <= 50; count++) consumer.channel.reject((await consumer.delivery(count)).tag, true);
    expect(bodies(consumer.delivered).slice(0, 4)).toEqual([...(atLeast(4, 3) ? 'aaaa' : 'abab')]);
  });

  it('a republished x-death is passed on, but is not history', async (client) => {
    const { main } = client;
    const [queue, dead] = await client.withDeadLetters('classic');
    await main.send(queue, 'a');
    main.channel.reject((await main.take(queue)).tag, false);
    const first = await main.take(dead);
    await main.publish('', queue, 'a', first.properties);
    const republished = await main.take(queue);
    expect(deaths(republished)).toEqual(deaths(first));
    main.channel.reject(republished.tag, false);
    expect(deaths(await main.take(dead))).toMatchObject([{ count: 1 }]);
  });
});
