import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, test } from '@jest/globals';
import { Inject, Injectable, Scope } from '@nestjs/common';
import {
  ConfigError,
  type Delivery,
  type OutgoingMessage,
  Publish,
  queue,
  Reply,
  type WarrenMiddleware,
} from 'nestjs-warren';
import { consumerOf, failureOf, range } from '../resilience/support.js';
import { gate, peer, startApp, unique, until } from '../support/index.js';

const errorIn = async (name: string) => (await peer.take(`${name}.dlq`)).properties.headers!['x-warren-error'];

describe('consume', () => {
  test('wraps decoding, the handler and the building of its result, the first middleware outermost', async () => {
    const [name, results] = [unique('jobs'), queue(unique('results'))];
    const steps: string[] = [];
    const named = (label: string): WarrenMiddleware => ({
      async consume(_, next) {
        steps.push(`${label} in`);
        await next().catch((error: Error) => Promise.reject((steps.push(`${label} saw ${error.name}`), error)));
        steps.push(`${label} out`);
      },
      publish: () => void steps.push(`${label} publishes`),
    });
    const service = consumerOf(name, () => steps.push('handler'), {}, Publish(results));
    await startApp([service], { middleware: [named('a'), named('b')] });

    await peer.send(name, 1);
    await peer.take(results.name);
    expect(steps.splice(0)).toEqual(['a in', 'b in', 'handler', 'a publishes', 'b publishes', 'b out', 'a out']);
    await peer.send(name, '{');
    await errorIn(name);
    expect(steps).toEqual(['a in', 'b in', 'b saw InvalidPayloadError', 'a saw InvalidPayloadError']);
  });

  test('a throw after the handler fails the attempt, and its result is not published', async () => {
    const [name, results] = [unique('jobs'), queue(unique('results'))];
    const consume = async ({ attempt }: Delivery, next: () => Promise<void>) => {
      await next();
      if (attempt === 1) throw new Error('not committed');
    };
    const service = consumerOf(name, (_, { attempt }) => attempt, { retry: ['1ms'] }, Publish(results));
    const { consumers } = await startApp([service], { middleware: [{ consume }] });
    await peer.send(name, 1);
    await until(() => consumers.list()[0]!.handled === 1);
    expect([String((await peer.take(results.name)).content), await peer.depth(results.name)]).toEqual(['2', 0]);
  });

  test.each<[string, WarrenMiddleware['consume']]>([
    ['skips the handler', async () => {}],
    ['catches its error', (_, next) => next().catch(() => {})],
  ])('one that %s acks the message, also under manual acks, and a caller is told', async (_, consume) => {
    const name = unique('jobs');
    const service = consumerOf(name, () => Promise.reject(new Error('down')), { ack: 'manual' }, Reply());
    const { consumers, rpc } = await startApp([service], { middleware: [{ consume }] });
    await peer.send(name, 1);
    await until(() => consumers.list()[0]!.handled === 1);
    await expect(rpc.request(name, 1)).rejects.toMatchObject({ remoteCode: 'NOT_HANDLED' });
  });

  test('one that forgets to await next loses no failure', async () => {
    const name = unique('jobs');
    const fail = () => {
      throw new Error('down');
    };
    await startApp([consumerOf(name, fail, { retry: false })], {
      middleware: [{ consume: async (_, next) => void next() }],
    });
    await peer.send(name, 1);
    expect(await errorIn(name)).toBe('down');
  });

  test("the handler's timeout covers a middleware that hangs", async () => {
    const [name, { opened, open }] = [unique('jobs'), gate()];
    await startApp([consumerOf(name, () => {}, { retry: false, timeout: 20 })], {
      middleware: [{ consume: () => opened }],
    });
    await peer.send(name, 1);
    expect(await errorIn(name)).toMatch(/did not finish within 20ms/);
    open();
  });

  test("each message of a batch passes alone, and the handler runs in no message's context", async () => {
    const [name, store] = [unique('batch'), new AsyncLocalStorage<string>()];
    const calls: unknown[] = [];
    const consume = async ({ body }: Delivery, next: () => Promise<void>) => {
      if (String(body) === '0') await new Promise(setImmediate);
      if (String(body) === '2') throw new Error('no tenant');
      await store.run(String(body), next);
    };
    const options = { batch: { size: 4, wait: '1m' }, retry: false } as const;
    await startApp([consumerOf(name, (all) => calls.push([all, store.getStore()]), options)], {
      middleware: [{ consume }],
    });
    await peer.publishAll('', name, range(4));
    expect(await errorIn(name)).toBe('no tenant');
    await until(() => calls.length > 0);
    expect(calls).toEqual([[[0, 1, 3], undefined]]);
  });
});

describe('publish', () => {
  test("sees publishes, requests, results and both kinds of reply, each in its caller's context", async () => {
    const [name, results, store] = [unique('jobs'), queue(unique('results')), new AsyncLocalStorage<string>()];
    const seen: string[] = [];
    const middleware: WarrenMiddleware = {
      consume: (_, next) => store.run('handler', next),
      publish(message) {
        seen.push(`${message.kind} by ${store.getStore()}`);
        message.headers['by'] = store.getStore();
      },
    };
    const handler = async (n: number) => (n > 0 ? n : Promise.reject(new Error('down')));
    const { rpc, publisher } = await startApp([consumerOf(name, handler, {}, Reply(), Publish(results))], {
      middleware: [middleware],
    });
    const headers = Object.freeze({ own: 1 });

    await store.run('caller', async () => {
      await publisher.send(results, 0, { headers });
      expect(await rpc.request(name, 1)).toBe(1);
      await expect(rpc.request(name, 0)).rejects.toMatchObject({ remoteCode: 'INTERNAL' });
    });
    expect(seen).toEqual([
      'publish by caller',
      ...['request by caller', 'publish by handler', 'reply by handler'],
      ...['request by caller', 'reply by handler'],
    ]);
    expect((await peer.take(results.name)).properties.headers).toMatchObject({ own: 1, by: 'caller' });
  });

  test.each<[string, (message: OutgoingMessage) => unknown, RegExp]>([
    ['throws', () => JSON.parse('{'), /JSON/],
    ['is asynchronous', async () => {}, /Make it synchronous/],
    ['sets a header that AMQP cannot carry', ({ headers }) => (headers['x'] = new Map()), /header 'x'/],
    ['sets a wrong correlation id', (message) => (message.correlationId = 5 as never), /correlationId must be/],
  ])('one that %s refuses the publish', async (_, publish, expected) => {
    const target = queue(unique('target'));
    const { publisher } = await startApp([], { middleware: [{ publish }], topology: { queues: [target] } });
    await expect(publisher.send(target, 1)).rejects.toThrow(expected);
    expect(await peer.depth(target.name)).toBe(0);
  });
});

describe('a middleware class', () => {
  @Injectable()
  class Stamp {
    constructor(@Inject('stamp') readonly stamp: string) {}

    publish({ headers }: OutgoingMessage) {
      headers['stamp'] = this.stamp;
    }
  }

  test.each([[[]], [[Stamp]]])("gets the app's providers injected, whether or not it is listed: %p", async (listed) => {
    const target = queue(unique('target'));
    const { publisher } = await startApp([{ provide: 'stamp', useValue: 'ok' }, ...listed], { middleware: [Stamp] });
    await publisher.send(target, 1);
    expect((await peer.take(target.name)).properties.headers!['stamp']).toBe('ok');
  });

  test.each([
    [[], [Stamp], /Stamp cannot be constructed.*stamp/s],
    [[{ provide: 'stamp', useFactory: () => 'x', scope: Scope.REQUEST }], [Stamp], /Stamp is request-scoped/],
    [[], [class Empty {}], /Empty has neither a consume nor a publish/],
    [[], [() => {}], /is not a class/],
    [[], [{ consumer() {} }], /middleware must be a list/],
  ])('that cannot work stops start-up %#', async (providers, middleware, expected) => {
    const failure = await failureOf(startApp(providers, { middleware: middleware as never }));
    expect(failure).toBeInstanceOf(ConfigError);
    expect(failure!.message).toMatch(expected);
  });
});

describe('propagate', () => {
  test("a handler's publishes, requests and results inherit the headers and the correlation id", async () => {
    const [name, echo, out] = [unique('jobs'), unique('echo'), queue(unique('out'))];
    const handler = async () => {
      await app.publisher.send(out, 'plain');
      await app.publisher.send(out, 'own', { headers: { TENANT: 'other' }, correlationId: 'mine' });
      return app.rpc.request(echo, 1);
    };
    const responder = consumerOf(echo, (_, { headers, correlationId }) => ({ ...headers, correlationId }), {}, Reply());
    const app = await startApp([consumerOf(name, handler, {}, Publish(out)), responder], { propagate: [' tenant '] });
    await peer.send(name, 1, { correlationId: 'c1', headers: { Tenant: 'acme', secret: 'no' } });

    const taken = [await peer.take(out.name), await peer.take(out.name), await peer.take(out.name)];
    const own = (headers = {}) => Object.fromEntries(Object.entries(headers).filter(([key]) => !key.startsWith('x-')));
    expect(taken.map(({ properties }) => [properties.correlationId, own(properties.headers)])).toEqual([
      ['c1', { tenant: 'acme' }],
      ['mine', { TENANT: 'other' }],
      ['c1', { tenant: 'acme' }],
    ]);
    expect(JSON.parse(String(taken[2]!.content))).toEqual({ tenant: 'acme', correlationId: 'c1' });
  }, 30_000);

  test('requests that share a correlation id each get their own reply', async () => {
    const echo = unique('echo');
    const { rpc } = await startApp([consumerOf(echo, (n, { correlationId }) => [n, correlationId], {}, Reply())]);
    const replies = await Promise.all(range(20).map((n) => rpc.request(echo, n, { correlationId: 'c1' })));
    expect(replies).toEqual(range(20).map((n) => [n, 'c1']));
  });

  test('an empty list carries the correlation id alone, and work that outlives its handler inherits nothing', async () => {
    const [name, out, later] = [unique('jobs'), queue(unique('out')), gate()];
    const handler = () => {
      void later.opened.then(() => app.publisher.send(out, 'later'));
      return app.publisher.send(out, 'now');
    };
    const app = await startApp([consumerOf(name, handler)], { propagate: [] });
    await peer.send(name, 1, { correlationId: 'c1', headers: { tenant: 'acme' } });
    await until(() => app.consumers.list()[0]!.handled === 1);
    later.open();

    const [now, after] = [await peer.take(out.name), await peer.take(out.name)];
    expect([now.properties.correlationId, now.properties.headers?.['tenant']]).toEqual(['c1', undefined]);
    expect(after.properties.correlationId).toBeUndefined();
  });

  test.each(['x-warren-attempts', 'X-Death', 'CC', ''])('the name %p is refused', async (name) => {
    await expect(startApp([], { propagate: [name] })).rejects.toThrow(/propagate must be a list/);
  });
});

test('the headers of @Publish may be a function of each result and the delivery', async () => {
  const [name, out] = [unique('jobs'), queue(unique('out'))];
  const headers = (n: number, { routingKey }: Delivery) => ({ n, from: routingKey });
  await startApp([consumerOf(name, () => [7, 8], {}, Publish(out, { each: true, headers }))]);
  await peer.send(name, 1);
  for (const n of [7, 8]) expect((await peer.take(out.name)).properties.headers).toMatchObject({ n, from: name });
});

describe.each([{}, { batch: { size: 2, wait: 5 } }, { orderBy: () => 'key' }])('with the options %p', (options) => {
  test('a delivery inherits nothing from an earlier handler, or from whoever called resume', async () => {
    const target = queue(unique('jobs'), { singleActive: true });
    const store = new AsyncLocalStorage<string>();
    const seen = new Set<string | undefined>();
    const handler = () => {
      seen.add(store.getStore());
      store.enterWith('an earlier handler');
    };
    const { consumers } = await startApp([consumerOf(target, handler, options)]);
    await consumers.pause(target);
    await peer.publishAll('', target.name, range(200));
    await until(() => consumers.list()[0]!.buffered > 0);

    await store.run('an HTTP route', () => consumers.resume(target));
    await until(() => consumers.list()[0]!.handled === 200);
    expect([...seen]).toEqual([undefined]);
  });
});
