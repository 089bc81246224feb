import { beforeAll, expect, test } from '@jest/globals';
import { describeOwnNode, NODE_TIMEOUT, ownNode, Peer, spawnTs, until } from '../support/index.js';

// The samples' names are plain, so they must not meet anyone else's queues. One node serves all six.
describeOwnNode('the samples of the basic patterns', () => {
  let url, broker;
  beforeAll(async () => {
    ({ url } = await ownNode());
    broker = new Peer(url);
    // What RabbitMQ's tutorials leave on a broker must not be in the samples' way.
    for (const queue of ['hello', 'task_queue', 'rpc_queue']) await broker.declareQueue(queue);
    for (const [name, type] of Object.entries({ logs: 'fanout', direct_logs: 'direct', topic_logs: 'topic' }))
      await broker.declareExchange(name, type, { durable: false });
  }, NODE_TIMEOUT);

  const spawn = (file, args = []) => spawnTs(`samples/${file}`, args, { RABBITMQ_URL: url });

  /** Starts a program that keeps running, and waits until it is ready. */
  async function start(file) {
    const child = spawn(file);
    await child.line('Waiting for');
    return child;
  }

  /** Runs a program to its end. */
  async function run(file, ...args) {
    const child = spawn(file, args);
    const { code } = await child.exit();
    expect({ code, output: child.output }).toMatchObject({ code: 0 });
    return child;
  }

  /** Presses Ctrl-C. */
  async function stop(...children) {
    for (const child of children) child.kill('SIGINT');
    await Promise.all(children.map((child) => child.exit()));
  }

  /** What follows `label: ` on each line that has it. */
  const said = (child, label) => child.lines.flatMap((line) => line.split(` ${label}: `).slice(1));

  test('hello-world: the greeting waits for its receiver', async () => {
    await run('hello-world/send.ts');
    expect(await broker.depth('greetings')).toBe(1);

    const receiver = await start('hello-world/receive.ts');
    await receiver.line('Received');
    await stop(receiver);
    expect(said(receiver, 'Received')).toEqual(['Hello World!']);
    expect(await broker.depth('greetings')).toBe(0);
  });

  test('work-queue: a busy worker is passed over, and its task outlives it', async () => {
    const endless = `endless${'.'.repeat(600)}`;
    await run('work-queue/new-tasks.ts', endless, 'a', 'b', 'c', 'd');
    await broker.withChannel(async (channel) => {
      // Closing the channel puts the task back.
      expect((await channel.get('tasks')).properties.deliveryMode).toBe(2);
    });
    await until(async () => (await broker.depth('tasks')) === 5);

    const busy = await start('work-queue/worker.ts');
    await busy.line('Started: endless');
    const free = await start('work-queue/worker.ts');
    await free.line('Finished: d');
    expect(said(busy, 'Started')).toEqual([endless]);
    expect(said(free, 'Finished')).toEqual(['a', 'b', 'c', 'd']);

    busy.kill('SIGKILL');
    await free.line('Started: endless');
    free.kill('SIGKILL');
    await until(async () => (await broker.consumers('tasks')) === 0 && (await broker.depth('tasks')) === 1);
  }, 120_000);

  test('fanout-logs: every running receiver gets the line, and none gets an earlier one', async () => {
    await run('fanout-logs/emit.ts', 'Nobody listens');
    const receivers = await Promise.all([start('fanout-logs/receive.ts'), start('fanout-logs/receive.ts')]);
    await run('fanout-logs/emit.ts');
    for (const receiver of receivers) await receiver.line('The cache is warm');
    await stop(...receivers);
    expect(receivers.map((receiver) => said(receiver, 'Received'))).toEqual([
      ['The cache is warm'],
      ['The cache is warm'],
    ]);
  }, 120_000);

  test('direct-routing: all is archived, and only an error pages', async () => {
    const receiver = await start('direct-routing/receive.ts');
    await run('direct-routing/emit.ts');
    await receiver.line('Archived: [error]');
    await receiver.line('Paged: The disk is full');
    await stop(receiver);
    expect(said(receiver, 'Archived')).toEqual([
      '[info] The backup has started',
      '[warning] The disk is nearly full',
      '[error] The disk is full',
    ]);
    expect(said(receiver, 'Paged')).toEqual(['The disk is full']);
  });

  test('topic-routing: each handler gets the keys that its pattern matches', async () => {
    const receiver = await start('topic-routing/receive.ts');
    await run('topic-routing/emit.ts');
    await receiver.line('Audited: [auth.critical]');
    await receiver.line('Paged: [auth.critical]');
    await stop(receiver);
    const expired = '[auth.critical] The signing key has expired';
    expect(said(receiver, 'Audited')).toEqual(['[auth.info] Ada signed in', expired]);
    expect(said(receiver, 'Paged')).toEqual(['[db.replica.critical] Replication has stopped', expired]);
  });

  test('rpc: the client gets its answers, and the reason for a refusal', async () => {
    const server = await start('rpc/server.ts');
    const client = await run('rpc/client.ts');
    await stop(server);
    expect(said(client, 'Answered')).toEqual(['fibonacci(10) = 55', 'fibonacci(30) = 832040']);
    expect(said(client, 'Refused')).toEqual(['fibonacci(-1). Ask for a whole number from 0 to 78.']);
  });
});
