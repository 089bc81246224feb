import { beforeAll, expect, test } from '@jest/globals';
import { UnroutableError } from 'nestjs-warren';
import type { BrokerNode } from '../../scripts/broker/index.js';
import { type Stage, stage } from '../cli/stage.js';
import { describeOwnNode, NODE_TIMEOUT, ownNode, Peer, startApp, until } from '../support/index.js';

describeOwnNode('warren tail', () => {
  let cli: Stage, node: BrokerNode, traced: string;

  beforeAll(async () => {
    [node, cli] = await Promise.all([ownNode(), stage()]);
    traced = await node.addVhost('traced');
    await node.ctl('trace_on', '--vhost', 'traced');
  }, NODE_TIMEOUT);

  async function watch(...args: string[]) {
    const tail = cli.start(['tail', ...args, '--json'], { RABBITMQ_URL: traced });
    await tail.line('Watching');
    return async () => {
      expect((await tail.exit()).code).toBe(0);
      return tail.stdout
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line));
    };
  }

  test('shows a message that no queue takes, and its publisher is still told', async () => {
    await new Peer(traced).declareExchange('orders', 'topic');
    const { publisher } = await startApp([], { url: traced });
    const shown = await watch('orders', '--count', '1');

    const options = { messageId: 'm', headers: { tenant: 'acme' } };
    await expect(publisher.publish('orders', 'order.lost', { id: 1 }, options)).rejects.toThrow(UnroutableError);
    expect((await shown())[0]).toMatchObject({
      exchange: 'orders',
      routingKey: 'order.lost',
      properties: { ...options, contentType: 'application/json', deliveryMode: 2 },
      body: '{"id":1}',
    });
  });

  test('selects by key and header, and an alternate exchange keeps its messages', async () => {
    const peer = new Peer(traced);
    await peer.declareExchange('rest', 'fanout');
    await peer.declareExchange('regions', 'direct', { alternateExchange: 'rest' });
    await peer.declareQueue('rest');
    await peer.bind('rest', 'rest');
    const shown = await watch('regions', 'a.*', 'b', '-H', 'x-tier:=1', '--count', '2');

    const sent = [
      ['a.1', 1],
      ['a.2', 2],
      ['c', 1],
      ['b', 1],
    ] as const;
    for (const [key, tier] of sent) await peer.publish('regions', key, '', { headers: { 'x-tier': tier } });
    expect(await shown()).toMatchObject([{ routingKey: 'a.1' }, { routingKey: 'b' }]);
    await until(async () => (await peer.depth('rest')) === sent.length);
  });

  test('watches the default exchange, and not its own probes', async () => {
    const shown = await watch('amq.default', '--count', '1');
    await new Peer(traced).send('jobs', 'text');
    expect(await shown()).toMatchObject([{ exchange: '', routingKey: 'jobs', body: 'text' }]);
  });

  test('without tracing, it binds nothing and names both ways on', async () => {
    const { code, stderr } = await cli.run(['tail', 'amq.topic'], { RABBITMQ_URL: node.url });
    expect(code).toBe(1);
    expect(stderr).toMatch(/rabbitmqctl trace_on.* or add --bind/);
  });

  test('needs the permissions that the manual lists, and names one that is missing', async () => {
    const own = 'warren\\.tail\\..+';
    const account = { password: 'secret', vhost: 'traced', configure: `^${own}$` };
    const read = `^(${own}|amq\\.rabbitmq\\.trace|amq\\.topic)$`;
    const url = await node.addUser({ ...account, username: 'watcher', read, write: `^(${own}|amq\\.default)$` });
    await cli.start(['tail', 'amq.topic'], { RABBITMQ_URL: url }).line('Watching');

    const mute = await node.addUser({ ...account, username: 'reader', read, write: `^${own}$` });
    const { stderr } = await cli.run(['tail', 'amq.topic'], { RABBITMQ_URL: mute });
    expect(stderr).toMatch(/^error: Cannot watch .*amq\.default.* permissions/);
  });
});
