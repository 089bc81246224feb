import { expect } from '@jest/globals';
import { until } from '../support/index.js';
import { bodies, type Client, QUEUE_TYPES } from './client.js';
import { contract } from './contract.js';

for (const type of QUEUE_TYPES) {
  // Without a limit, a quorum queue on 3.x requeues to the back.
  const declare = (client: Client, args = {}) =>
    client.queue({ 'x-queue-type': type, ...(type === 'quorum' && { 'x-delivery-limit': 20 }), ...args });

  contract(`consuming a ${type} queue`, (it, { major, atLeast }) => {
    it('prefetch limits the unacked deliveries, and each ack makes room', async (client) => {
      const queue = await declare(client);
      await client.main.send(queue, ...'abcdef');
      const consumer = await client.consumer(queue, 2);
      await consumer.delivery(2);
      await client.main.depth(queue, 4);
      consumer.channel.ack(2, false);
      await consumer.delivery(3);
      await client.main.depth(queue, 3);
      consumer.channel.ack(3, true);
      await consumer.delivery(5);
      await client.main.depth(queue, 1);
      expect(bodies(consumer.delivered)).toEqual([...'abcde']);
      expect(consumer.delivered.map(({ tag }) => tag)).toEqual([1, 2, 3, 4, 5]);
    });

    it('prefetch is for each consumer, and only for those started afterwards', async (client) => {
      const [first, second] = [await declare(client), await declare(client)];
      const consumer = await client.consumer(first, 1);
      await consumer.channel.prefetch(3);
      await consumer.channel.consume(second, 'second');
      await client.main.send(first, ...'abcd');
      await client.main.send(second, ...'ABCD');
      await consumer.delivery(4);
      await client.main.depth(first, 3);
      await client.main.depth(second, 1);
      expect(bodies(consumer.delivered).sort()).toEqual([...'ABCa']);
    });

    it('consumers take turns, and one without room is passed over', async (client) => {
      const queue = await declare(client);
      const [small, large] = [await client.consumer(queue, 2), await client.consumer(queue, 10)];
      await client.main.send(queue, ...'abcdef');
      await Promise.all([small.delivery(2), large.delivery(4)]);
      expect([bodies(small.delivered), bodies(large.delivered)]).toEqual([[...'ac'], [...'bdef']]);
    });

    it('a no-ack consumer ignores prefetch, and nothing comes back', async (client) => {
      const queue = await declare(client);
      const consumer = await client.open();
      await consumer.channel.prefetch(1);
      await consumer.channel.consume(queue, 'tag', true);
      await client.main.send(queue, ...'abc');
      await consumer.delivery(3);
      await consumer.channel.cancel('tag');
      await consumer.channel.close();
      expect(await client.contents(queue)).toEqual([]);
    });

    it('a multiple ack covers the earlier tags, and closing the channel requeues the rest in order', async (client) => {
      const queue = await declare(client);
      await client.main.send(queue, ...'abcdef');
      const consumer = await client.consumer(queue, 5);
      await consumer.delivery(5);
      await consumer.channel.cancel('consumer');
      consumer.channel.ack(4, false);
      consumer.channel.ack(2, true);
      await consumer.channel.close();
      await client.main.depth(queue, 3);
      const left = await client.main.drain(queue);
      expect(bodies(left)).toEqual([...'cef']);
      expect(left.map(({ redelivered }) => redelivered)).toEqual([true, true, false]);
    });

    it('a multiple reject requeues to the front, in order', async (client) => {
      const { main } = client;
      const queue = await declare(client);
      await main.send(queue, ...'abcd');
      const consumer = await client.consumer(queue, 3);
      await consumer.delivery(3);
      await consumer.channel.cancel('consumer');
      consumer.channel.reject(3, true, true);
      await main.depth(queue, 4);
      expect(await client.contents(queue)).toEqual([...'abcd']);
    });

    const order = type === 'classic' ? 'their old places' : 'the front, in the order of the rejects';
    it(`messages that are requeued one by one return to ${order}`, async (client) => {
      const { main } = client;
      const queue = await declare(client);
      await main.send(queue, ...'abcd');
      for (let taken = 0; taken < 3; taken++) await main.take(queue);
      for (const [index, tag] of [3, 1, 2].entries()) {
        main.channel.reject(tag, true);
        await main.depth(queue, 2 + index);
      }
      expect(await client.contents(queue)).toEqual(type === 'classic' ? [...'abcd'] : [...'cabd']);
    });

    it('a requeued message is redelivered, and only a quorum queue counts how often', async (client) => {
      const queue = await declare(client);
      await client.main.send(queue, 'a');
      const consumer = await client.consumer(queue, 1);
      consumer.channel.reject((await consumer.delivery(1)).tag, true);
      consumer.channel.reject((await consumer.delivery(2)).tag, true);
      await consumer.delivery(3);
      expect(consumer.delivered.map(({ redelivered }) => redelivered)).toEqual([false, true, true]);
      const [first, ...later] = consumer.delivered.map(({ properties }) => properties.headers?.['x-delivery-count']);
      const acquired = consumer.delivered.slice(1).map(({ properties }) => properties.headers?.['x-acquired-count']);
      const [counted, absent] = [type === 'quorum' ? [1, 2] : [undefined, undefined], [undefined, undefined]];
      // From 4.3, a nack raises x-acquired-count in place of x-delivery-count.
      expect([later, acquired]).toEqual(atLeast(4, 3) ? [absent, counted] : [counted, absent]);
      // Some 3.x releases send 0 the first time.
      expect(major < 4 ? first || undefined : first).toBeUndefined();
    });

    it('a dropped connection hands its deliveries to another consumer, counted once', async (client) => {
      const queue = await declare(client);
      const doomed = await client.connect();
      const first = await client.consumer(queue, 1, doomed);
      await client.main.send(queue, 'a');
      await first.delivery(1);
      const second = await client.consumer(queue, 1);
      doomed.destroy();
      const { redelivered, properties } = await second.delivery(1);
      expect([redelivered, properties.headers?.['x-delivery-count']]).toEqual([
        true,
        type === 'quorum' ? 1 : undefined,
      ]);
    });

    it('a cancelled consumer gets no more, and can still ack what it has', async (client) => {
      const queue = await declare(client);
      const consumer = await client.consumer(queue, 5);
      await client.main.send(queue, 'a');
      const { tag } = await consumer.delivery(1);
      await consumer.channel.cancel('consumer');
      await client.main.send(queue, 'b');
      consumer.channel.ack(tag, false);
      await consumer.channel.close();
      expect(consumer.events).toEqual(['delivered']);
      expect(await client.contents(queue)).toEqual(['b']);
    });

    it('deleting the queue cancels its consumers, and leaves their channel open', async (client) => {
      const queue = await declare(client);
      const consumer = await client.consumer(queue);
      await client.main.send(queue, 'a');
      const { tag } = await consumer.delivery(1);
      await client.main.channel.deleteQueue(queue);
      await until(() => consumer.events.includes('cancelled'));
      consumer.channel.ack(tag, false);
      await consumer.channel.checkExchange('amq.direct');
      expect(consumer.events).toEqual(['delivered', 'cancelled']);
    });

    it('a single active consumer gets everything, and the next takes over its unacked messages', async (client) => {
      const queue = await declare(client, { 'x-single-active-consumer': true });
      const [active, next, last] = [
        await client.consumer(queue, 2),
        await client.consumer(queue, 9),
        await client.consumer(queue, 9),
      ];
      await client.main.send(queue, ...'abc');
      await active.delivery(2);
      await client.main.depth(queue, 1);
      expect(next.delivered).toEqual([]);
      await active.channel.close();
      await next.delivery(3);
      expect(bodies(next.delivered)).toEqual([...'abc']);
      expect(last.delivered).toEqual([]);
    });

    it('a single active consumer that acks and closes its channel hands over the rest, in order', async (client) => {
      const queue = await declare(client, { 'x-single-active-consumer': true });
      const [active, next] = [await client.consumer(queue, 1), await client.consumer(queue, 9)];
      await client.main.send(queue, ...'abc');
      active.channel.ack((await active.delivery(1)).tag, false);
      await active.channel.close();
      await next.delivery(2);
      expect(bodies(next.delivered)).toEqual([...'bc']);
    });

    // After a cancel, a classic queue on 3.x does not offer its waiting messages to the next consumer.
    if (major < 4 && type === 'classic') return;

    it('cancelling the single active consumer hands over at once, though it holds unacked messages', async (client) => {
      const queue = await declare(client, { 'x-single-active-consumer': true });
      const [active, next] = [await client.consumer(queue, 1), await client.consumer(queue, 1)];
      await client.main.send(queue, ...'ab');
      await active.delivery(1);
      await active.channel.cancel('consumer');
      expect(bodies([await next.delivery(1)])).toEqual(['b']);
    });
  });
}

contract('get', (it, { major }) => {
  // The reply is the one that 4.x gives.
  if (major < 4) return;
  it('is refused on a quorum queue with a single active consumer', async (client) => {
    const queue = await client.queue({ 'x-queue-type': 'quorum', 'x-single-active-consumer': true });
    expect(await client.refusal((channel) => channel.get(queue))).toMatch(
      /^405 .*basic.get operations are not supported/,
    );
  });
});

contract('delivery tags', (it) => {
  it("count across a channel's gets and consumers", async (client) => {
    const { main } = client;
    const queue = await client.queue();
    expect(await main.channel.get(queue)).toBeUndefined();
    await main.send(queue, 'a', 'b');
    expect((await main.take(queue)).tag).toBe(1);
    await main.channel.consume(queue, 'tag');
    expect((await main.delivery(1)).tag).toBe(2);
  });

  for (const multiple of [false, true]) {
    it(`an ack${multiple ? ' of several' : ''} whose tag is not outstanding closes the channel`, async (client) => {
      const queue = await client.queue();
      await client.main.send(queue, 'a', 'b');
      const consumer = await client.consumer(queue);
      await consumer.delivery(2);
      consumer.channel.ack(2, false);
      consumer.channel.ack(2, multiple);
      expect(await consumer.objection()).toMatchObject({
        replyCode: 406,
        message: 'PRECONDITION_FAILED - unknown delivery tag 2',
      });
      expect(bodies([await client.main.take(queue)])).toEqual(['a']);
    });
  }

  it("another channel's tag is unknown", async (client) => {
    const queue = await client.queue();
    await client.main.send(queue, 'a');
    const other = await client.open();
    other.channel.reject((await client.main.take(queue)).tag, false);
    expect((await other.objection()).replyCode).toBe(406);
  });

  it('tag 0 with multiple means all', async (client) => {
    const queue = await client.queue();
    await client.main.send(queue, 'a', 'b');
    const consumer = await client.consumer(queue);
    await consumer.delivery(2);
    consumer.channel.reject(0, true, true);
    await consumer.delivery(4);
    expect(bodies(consumer.delivered)).toEqual([...'abab']);
  });
});
