import { beforeAll, expect, test } from '@jest/globals';
import { PublishTimeoutError, Publish, queue, Reply } from 'nestjs-warren';
import { consumerOf, failureOf, range, times } from '../resilience/support.js';
import {
  type Cluster,
  describeOwnNode,
  NODE_TIMEOUT,
  ownCluster,
  Peer,
  peer as sharedPeer,
  relayTo,
  startApp,
  type TestApp,
  unique,
  until,
} from '../support/index.js';

test('a silent link is replaced before a publish times out, with the default heartbeat', async () => {
  const jobs = unique('jobs');
  const [silent, sound] = [await relayTo(), await relayTo()];
  await sharedPeer.declareQueue(jobs);
  const app = await startApp([], { url: [silent.url, sound.url] });

  silent.silence();
  await app.publisher.send(jobs, 1);

  expect(app.logs.join('\n')).toContain('The broker sent nothing');
  expect(await sharedPeer.depth(jobs)).toBe(1);
}, 60_000);

describeOwnNode('a quorum queue that has lost its majority', () => {
  const [stalled, results, healthy] = [unique('stalled'), unique('results'), unique('healthy')];
  const [orders, jobs, sums] = [unique('orders'), unique('jobs'), unique('sums')];
  let cluster: Cluster;
  let peer: Peer;
  let apps: Record<'timedOut' | 'waiting' | 'cold' | 'keys' | 'buffer' | 'worker' | 'caller', TestApp>;
  let handled = 0;

  beforeAll(async () => {
    cluster = await ownCluster();
    const [{ url }, second, third] = cluster.nodes;
    peer = new Peer(url);
    for (const name of [stalled, results]) {
      await peer.declareQueue(name, { arguments: { 'x-queue-type': 'quorum' } });
      // Two members are left, so the queue loses its majority with one node, and the cluster keeps its own.
      await second.ctl('eval', `rabbit_quorum_queue:delete_member(<<"/">>, <<"${name}">>, '${second.name}').`);
    }
    await peer.declareQueue(healthy, { arguments: { 'x-queue-type': 'quorum' } });
    await peer.declareExchange(orders, 'topic');
    await peer.bind(stalled, orders, 'stalled.*');
    await peer.bind(healthy, orders, 'healthy');
    const worker = consumerOf(
      jobs,
      (n) => (handled++, n),
      { concurrency: 600 },
      Publish(queue(results, { declare: false })),
    );
    apps = {
      timedOut: await startApp([], { url, publishTimeout: '4s' }),
      waiting: await startApp([], { url, publishTimeout: '3m' }),
      cold: await startApp([], { url }),
      keys: await startApp([], { url }),
      buffer: await startApp([], { url, limits: { buffer: 100_000 } }),
      worker: await startApp([worker], { url }),
      caller: await startApp([consumerOf(sums, (n) => n + 1, {}, Reply())], { url }),
    };
    // A channel that has not yet met the queue hangs at its first message, and any other only after some hundreds.
    for (const app of Object.values(apps)) if (app !== apps.cold) await app.publisher.send(stalled, -1);
    await third.saveQueueRegister();
    await third.kill();
  }, NODE_TIMEOUT);

  const flood = ({ publisher }: TestApp) => range(1100).map((n) => failureOf(publisher.send(stalled, n)));
  const burst = ({ publisher }: TestApp) =>
    publisher.publishAll(range(2000).map((payload) => ({ queue: healthy, payload })));

  test('after 1,100 publishes to it have timed out, other destinations work', async () => {
    for (let round = 0; round < 2; round++) {
      const outcomes = await Promise.all(flood(apps.timedOut));
      // After a new connection, the broker may also refuse them.
      expect(outcomes.filter((outcome) => outcome === undefined)).toEqual([]);
      if (round === 0) expect(outcomes).toEqual(Array(1100).fill(expect.any(PublishTimeoutError)));
      await burst(apps.timedOut);
    }
    expect(times(apps.timedOut, 'disconnected')).toBe(0);
  }, 60_000);

  test('other destinations work while it holds up publishes, results or a whole buffer', async () => {
    const { cold, keys, buffer, worker, caller } = apps;
    void flood(cold);
    void flood(caller);
    for (const n of range(1100)) void failureOf(keys.publisher.publish(orders, `stalled.${n}`, n));
    for (const n of range(100)) void failureOf(buffer.publisher.send(stalled, n));
    await peer.publishAll('', jobs, range(600));
    await until(() => handled === 600);

    await Promise.all([
      burst(cold),
      burst(worker),
      burst(keys),
      expect(caller.rpc.request(sums, 1)).resolves.toBe(2),
      until(() => buffer.publisher.send(healthy, 0).then(() => true)),
    ]);

    for (const app of Object.values(apps)) expect(times(app, 'disconnected')).toBe(0);
  }, 60_000);

  test(
    'other keys of its exchange work, and what waited is stored in order when the majority is back',
    async () => {
      const { publisher, logs } = apps.waiting;
      const sending = Promise.all(range(1100).map((n) => publisher.publish(orders, 'stalled.one', { n })));

      await Promise.all([publisher.send(healthy, 0), publisher.publish(orders, 'healthy', 0)]);
      expect(logs.join('\n')).toContain(`does not confirm publishes for exchange '${orders}'`);
      await cluster.nodes[2].start();
      await sending;

      const stored = new Set<number>();
      await peer.withChannel(async (channel) => {
        await channel.consume(
          stalled,
          (message) =>
            message!.fields.routingKey === 'stalled.one' && stored.add(JSON.parse(String(message!.content)).n),
          { noAck: true },
        );
        await until(() => stored.size === 1100);
      });
      expect([...stored]).toEqual(range(1100));
      await until(() => apps.worker.consumers.list()[0]!.handled === 600, 'every result to be confirmed', 90_000);
      expect([handled, await peer.depth(`${jobs}.dlq`)]).toEqual([600, 0]);
      await until(
        () => apps.timedOut.publisher.send(stalled, 0).then(() => true),
        'the queue to be used again',
        90_000,
      );
    },
    NODE_TIMEOUT,
  );
});
