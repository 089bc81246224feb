import { beforeAll, expect, test } from '@jest/globals';
import {
  Bind,
  type Delivery,
  PermanentError,
  Publish,
  queue,
  Reply,
  RetryAfterError,
  temporaryQueue,
  TopologyError,
  type WarrenOptions,
} from 'nestjs-warren';
import { consumerOf, distinct, failureOf, range, ready, times } from '../resilience/support.js';
import { type BrokerNode, describeOwnNode, NODE_TIMEOUT, ownNode, Peer, startApp, until } from '../support/index.js';

/** Each permission as a list of patterns for whole names. */
type Grants = Record<'configure' | 'write' | 'read', string[]>;

const FAILURE_QUEUES = 'billing\\.(dlq|retry\\.\\d+)';
const DELAYS = 'warren\\.delay(\\..+)?';
const TEMPORARY = 'warren\\.temporary\\..+';

/** For a handler of `billing` that is bound to `orders` and publishes to `invoices`. */
const DECLARING: Grants = {
  configure: ['orders', 'invoices', 'billing', FAILURE_QUEUES],
  write: ['amq\\.default', 'invoices', 'billing'],
  read: ['orders', 'billing', 'billing\\.retry\\.\\d+'],
};
const NOT_DECLARING: Grants = { configure: [], write: ['amq\\.default', 'invoices'], read: ['billing'] };

describeOwnNode('an account with the least permissions', () => {
  let node: BrokerNode;
  let accounts = 0;

  beforeAll(async () => {
    node = await ownNode();
  }, NODE_TIMEOUT);

  /** An account in a vhost of its own, in one call, because each run of rabbitmqctl takes a second. */
  async function account(grants: Grants) {
    const name = `app${++accounts}`;
    const binary = (text: string) => `<<${JSON.stringify(text)}>>`;
    const permit = (user: string, { configure, write, read }: Grants) => {
      const patterns = [configure, write, read].map((names) => binary(`^(${names.join('|')})$`));
      return `rabbit_auth_backend_internal:set_permissions(${binary(user)}, N, ${patterns.join(', ')}, N)`;
    };
    const everything = { configure: ['.*'], write: ['.*'], read: ['.*'] };
    await node.ctl(
      'eval',
      `N = ${binary(name)}, rabbit_vhost:add(N, N), rabbit_auth_backend_internal:add_user(N, N, N), ${permit(name, grants)}, ${permit('guest', everything)}.`,
    );
    const adminUrl = node.urlFor({ username: 'guest', password: 'guest', vhost: name });
    return { url: node.urlFor({ username: name, password: name, vhost: name }), adminUrl, admin: new Peer(adminUrl) };
  }

  function billing(options: WarrenOptions) {
    const handler = (n: number, { attempt }: Delivery) => {
      if (n === 0) throw new PermanentError('invalid');
      if (attempt === 1) throw new Error('not yet');
      return n;
    };
    return startApp([consumerOf('billing', handler, {}, Bind('orders', '#'), Publish('invoices', 'issued'))], options);
  }

  test.each([
    { declare: true, grants: DECLARING },
    { declare: false, grants: NOT_DECLARING },
  ])('consumes, retries, dead-letters and publishes, with declare: $declare', async ({ declare, grants }) => {
    const { url, adminUrl, admin } = await account(grants);
    if (!declare) await (await billing({ url: adminUrl })).close();
    const app = await billing({ url, declare });
    await admin.declareQueue('mail');
    await admin.bind('mail', 'invoices', '#');

    await admin.publishAll('orders', 'created', [0, 1]);

    expect(String((await admin.take('mail')).content)).toBe('1');
    expect((await admin.take('billing.dlq')).properties.headers).toMatchObject({ 'x-warren-error': 'invalid' });
    expect(await app.queues.stats('billing')).toMatchObject({ messages: 0 });
    await ready(app);
    await app.close();
  });

  test.each<{ declare: boolean; grants: Grants }>([
    {
      declare: true,
      grants: { configure: [DELAYS], write: ['amq\\.default', 'orders', DELAYS], read: [DELAYS] },
    },
    {
      declare: false,
      // The default exchange is only for due messages that nothing accepts.
      grants: { configure: [], write: ['amq\\.default', 'orders', 'warren\\.delay\\.\\d+s'], read: ['warren\\.delay'] },
    },
  ])('publishes with a delay, with declare: $declare', async ({ declare, grants }) => {
    const { url, adminUrl, admin } = await account(grants);
    await admin.declareExchange('orders', 'topic');
    await admin.declareQueue('due');
    await admin.bind('due', 'orders', '#');
    if (!declare) {
      const setUp = await startApp([], { url: adminUrl, delayAccount: false });
      await setUp.publisher.publish('orders', 'created', 0, { delay: '1h' });
      await setUp.close();
    }
    const app = await startApp([], { url, declare });

    await app.publisher.publish('orders', 'created', 1, { delay: '3s' });

    expect(String((await admin.take('due')).content)).toBe('1');
    await app.close();
  });

  test('makes requests, and listens on a temporary queue that leaves nothing behind, with declare: false', async () => {
    const { url, adminUrl, admin } = await account({
      configure: [TEMPORARY],
      write: ['amq\\.default', TEMPORARY],
      read: ['news', TEMPORARY],
    });
    await admin.declareExchange('news', 'topic');
    const responder = await startApp([consumerOf('double', (n) => 2 * n, {}, Reply())], { url: adminUrl });
    const heard: number[] = [];
    const app = await startApp([consumerOf(temporaryQueue(), (n) => heard.push(n), {}, Bind('news', '#'))], {
      url,
      declare: false,
    });

    await admin.publish('news', 'flash', 1);

    expect(await app.rpc.request('double', 21)).toBe(42);
    expect(await until(() => heard.length > 0 && heard)).toEqual([1]);
    await Promise.all([app.close(), responder.close()]);
    const exchanges = () => node.ctl('list_exchanges', '--vhost', new URL(url).pathname.slice(1), 'name');
    await until(async () => !(await exchanges()).includes('temporary'), 'the exchange of the temporary queue to go');
  });

  test('sends to a queue value, and waits for a retry whose queue it may not ask about, with declare: false', async () => {
    const { url, adminUrl } = await account(NOT_DECLARING);
    const attempts: number[] = [];
    const handler = (_: number, { attempt }: Delivery) => {
      if (attempts.push(attempt) === 1) throw new RetryAfterError(20);
    };
    const service = consumerOf('billing', handler);
    await (await startApp([service], { url: adminUrl })).close();
    const app = await startApp([service], { url, declare: false });

    await app.publisher.send(queue('billing'), 1);

    await until(() => attempts.length === 2);
    await app.close();
  });

  test('a missing permission stops start-up, and is named', async () => {
    const { url, adminUrl } = await account({ ...NOT_DECLARING, read: [] });
    await (await billing({ url: adminUrl })).close();

    const failures = [await failureOf(billing({ url })), await failureOf(billing({ url, declare: false }))];

    expect(failures).toEqual(Array(2).fill(expect.any(TopologyError)));
    expect(failures[0]!.message).toMatch(/not permitted.*declare: false/);
    expect(failures[1]!.message).toMatch(/'billing' cannot be consumed.*read permission/);
  });

  test('a publish without permission alone rejects, among good ones', async () => {
    const { url, admin } = await account({ configure: [], write: ['amq\\.default'], read: [] });
    await admin.declareQueue('jobs');
    await admin.declareExchange('secrets', 'fanout');
    const app = await startApp([], { url });
    const isBad = (n: number) => n % 20 === 10;

    const outcomes = await Promise.all(
      range(60).map((n) =>
        failureOf(isBad(n) ? app.publisher.publish('secrets', '', n) : app.publisher.send('jobs', n)),
      ),
    );

    const forbidden = expect.objectContaining({ reason: 'forbidden' });
    expect(outcomes).toEqual(range(60).map((n) => (isBad(n) ? forbidden : undefined)));
    const stored: number[] = [];
    for (let message; (message = await admin.get('jobs'));) stored.push(Number(message.content));
    expect(distinct(stored)).toEqual(range(60).filter((n) => !isBad(n)));
    expect(times(app, 'disconnected')).toBe(0);
    await app.close();
  });
});
