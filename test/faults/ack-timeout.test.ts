import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from '@jest/globals';
import { type ConsumerOptions, queue } from 'nestjs-warren';
import { consumerOf, distinct, range } from '../resilience/support.js';
import {
  type BrokerNode,
  describeOwnNode,
  gate,
  NODE_TIMEOUT,
  ownNode,
  Peer,
  relayTo,
  startApp,
  unique,
  until,
} from '../support/index.js';
import { Hosted } from '../worker/hosted.js';

const ACK_TIMEOUT = 2000;

describeOwnNode('with an ack timeout of 2 s', () => {
  let node: BrokerNode;
  let peer: Peer;

  beforeAll(async () => {
    node = await ownNode({
      config: { consumer_timeout: ACK_TIMEOUT },
      advancedConfig: '[{rabbit, [{channel_tick_interval, 100}]}].',
    });
    peer = new Peer(node.url);
  }, NODE_TIMEOUT);

  test.concurrent.each<[string, boolean, ConsumerOptions]>([
    ['a single-active queue', true, {}],
    ["ack: 'none'", false, { ack: 'none' }],
    ['a numeric prefetch', false, { prefetch: 64 }],
  ])(
    'handlers that take a third of it cost no waiting message its turn: %s',
    async (_, singleActive, options) => {
      const target = queue(unique('jobs'), { singleActive });
      const handled: number[] = [];
      const handler = async (n: number) => {
        // The first ones are enough to use up ten deliveries of those that wait behind them.
        if (handled.length < 33) await sleep(ACK_TIMEOUT / 3);
        handled.push(n);
      };
      const app = await startApp([consumerOf(target, handler, options)], { url: node.url });
      await peer.publishAll('', target.name, range(100));
      const status = () => app.consumers.list()[0]!;
      await until(
        () => distinct(handled).length + status().deadLettered + status().dropped >= 100,
        'every message',
        100_000,
      );

      expect(handled.toSorted((a, b) => a - b)).toEqual(range(100));
      if (singleActive) expect(handled).toEqual(range(100));
      await app.close();
    },
    120_000,
  );

  test.concurrent.each([
    [3, 1],
    [1, 16],
  ])(
    'a handler that never returns is dead-lettered and reported, and the others are handled: %p worker(s), concurrency %p',
    async (workers, concurrency) => {
      const [name, never] = [unique('jobs'), gate()];
      const handled: number[] = [];
      const service = () => consumerOf(name, (n) => (n < 0 ? never.opened : handled.push(n)), { concurrency });
      const apps = await Promise.all(range(workers).map(() => startApp([service()], { url: node.url })));
      await peer.send(name, -1);

      const dead = await peer.take(`${name}.dlq`, 60_000);
      await peer.publishAll('', name, range(100));
      await until(() => distinct(handled).length === 100);
      expect(dead.properties.headers!['x-warren-error']).toMatch(/has not returned .* ack timeout/);
      expect(apps.flatMap(({ health }) => health.check().reasons)).toContainEqual(expect.stringContaining('stuck'));

      never.open();
      await until(() => apps.every(({ health }) => health.check().ready));
      expect(await peer.depth(`${name}.dlq`)).toBe(0);
      await Promise.all(apps.map((app) => app.close()));
    },
    120_000,
  );

  test.concurrent(
    'a handler that hung before a lost connection is abandoned too, once the timeout is known',
    async () => {
      const [name, never, relay] = [unique('jobs'), gate(), await relayTo(node.url)];
      let calls = 0;
      const hang = () => (++calls === 1 && relay.cut(), never.opened);
      const app = await startApp([consumerOf(name, hang, { concurrency: 2 })], { url: relay.url });
      await peer.send(name, 1);
      await peer.take(`${name}.dlq`, 60_000);
      await until(() => app.consumers.list()[0]!.running === 0);
      expect([calls, app.consumers.list()[0]!.stuck]).toEqual([2, 2]);
      never.open();
      await app.close();
    },
    120_000,
  );

  test.concurrent(
    'a handler that outlasts it and then succeeds runs once',
    async () => {
      const name = unique('jobs');
      let calls = 0;
      const app = await startApp([consumerOf(name, () => (calls++, sleep(1.5 * ACK_TIMEOUT)))], { url: node.url });
      await peer.send(name, 1);
      await until(() => app.consumers.list()[0]!.handled === 1 || calls > 1);
      expect(calls).toBe(1);
      await app.close();
    },
    120_000,
  );

  test.concurrent(
    'a consumer whose manual handler never settles says that it is stalled',
    async () => {
      const name = unique('jobs');
      const app = await startApp([consumerOf(name, () => {}, { ack: 'manual' })], { url: node.url, drainTimeout: 0 });
      await peer.send(name, 1);
      await until(() => app.health.check().reasons.some((reason) => reason.includes('no message has finished')));
      expect(app.consumers.list()[0]).toMatchObject({ stalled: true, handled: 0 });
      await app.close();
    },
    120_000,
  );

  test.concurrent(
    'the probes and the metrics of a worker report its stuck handler',
    async () => {
      const host = new Hosted({ port: 0 }, { warren: { url: node.url }, switches: ['hold'] });
      await host.started();
      await peer.send(host.queue, 'job');
      await host.metric(`warren_handlers_stuck{connection="default",queue="${host.queue}"} 1`);
      expect(await host.get('/readyz')).toMatchObject({ status: 503, body: expect.stringContaining('stuck') });
      host.off('hold');
      expect(await host.stop()).toBe(0);
    },
    120_000,
  );
});
