// Runs under Jest, and under Vitest through vitest.test.ts.
import { once } from 'node:events';
import { setTimeout } from 'node:timers';
import { afterEach, beforeEach, describe, expect, jest, test } from '@jest/globals';
import { Injectable, type ModuleMetadata, type Provider } from '@nestjs/common';
import { Test, type TestingModule } from '@nestjs/testing';
import {
  Bind,
  Consumer,
  Consumers,
  type Delivery,
  message,
  Publish,
  Publisher,
  queue,
  Reply,
  RpcClient,
  RpcTimeoutError,
  topic,
  UnroutableError,
  WarrenModule,
  type WarrenOptions,
} from 'nestjs-warren';
import { TestBroker } from 'nestjs-warren/testing';

/** The machine may be loaded. */
const PATIENT = { timeout: '50s' };
const realSetTimeout = setTimeout;
const realWork = () => new Promise((resolve) => realSetTimeout(resolve, 20));
const apps: TestingModule[] = [];

async function compile(metadata: ModuleMetadata) {
  const quiet = { log() {}, warn() {}, error() {} };
  const app = await Test.createTestingModule(metadata).setLogger(quiet).compile();
  apps.push(app);
  return app;
}

async function start(providers: Provider[], options: WarrenOptions = {}) {
  const app = await compile({ imports: [WarrenModule.forRoot({ url: 'memory://', ...options })], providers });
  await app.init();
  return { app, broker: TestBroker.of(app), publisher: app.get(Publisher), rpc: app.get(RpcClient) };
}

afterEach(async () => {
  for (const app of apps.splice(0)) await app.close();
  jest.useRealTimers();
});

describe.each(['real', 'fake'])('with %s timers', (timers) => {
  beforeEach(() => void (timers === 'fake' && jest.useFakeTimers()));

  test('a consumer fails three times and is dead-lettered, in hours of the clock', async () => {
    const attempts: number[] = [];
    @Injectable()
    class Service {
      @Consumer('payments', { retry: ['1h', '2h'] })
      @Bind('shop', 'order.*')
      async handle(_order: object, { attempt }: Delivery) {
        await realWork();
        attempts.push(attempt);
        throw new RangeError(`attempt ${attempt}`);
      }
    }

    const { broker, publisher } = await start([Service], { queues: { payments: { name: 'eu.payments' } } });
    await publisher.publish('shop', 'order.placed', { id: 1 }, { headers: { tenant: 'a' } });
    await broker.idle();
    expect(attempts).toEqual([1]);
    await broker.advance('59m');
    expect([attempts, broker.deadLetters('payments')]).toEqual([[1], []]);
    await broker.advance('121m');

    const sent = { exchange: 'shop', routingKey: 'order.placed', payload: { id: 1 }, headers: { tenant: 'a' } };
    expect(attempts).toEqual([1, 2, 3]);
    expect(broker.deadLetters('payments')).toMatchObject([
      { ...sent, attempts: 3, error: { name: 'RangeError', message: 'attempt 3' } },
    ]);
    expect(broker.published()).toMatchObject([sent]);
  });

  test('idle waits for a chain of slow handlers and the requests they make', async () => {
    const done: number[] = [];
    @Injectable()
    class Service {
      constructor(private readonly rpc: RpcClient) {}
      @Consumer('first')
      @Publish(queue('second'))
      first(n: number) {
        return this.rpc.request('double', n);
      }
      @Consumer('double')
      @Reply()
      double(n: number) {
        return realWork().then(() => n * 2);
      }
      @Consumer('second')
      async second(n: number) {
        await realWork();
        done.push(n);
      }
    }

    const { broker, publisher } = await start([Service]);
    for (const n of [1, 2]) void publisher.send('first', n);
    await broker.idle();
    expect(done).toEqual([2, 4]);
    expect(broker.published(queue('second')).map(({ payload }) => payload)).toEqual([2, 4]);
    expect(broker.published()).toHaveLength(6);
  });

  test('idle waits for a backlog of synchronous handlers', async () => {
    let count = 0;
    @Injectable()
    class Service {
      @Consumer('many')
      handle() {
        count++;
      }
    }

    const { broker, publisher } = await start([Service]);
    void publisher.publishAll(Array.from({ length: 3000 }, (_, payload) => ({ queue: 'many', payload })));
    await broker.idle(PATIENT);
    expect(count).toBe(3000);
  });

  test('what waits for the clock, an ack or a resume does not hold up idle', async () => {
    const [seen, held]: [string[], Delivery[]] = [[], []];
    @Injectable()
    class Service {
      @Consumer('batch', { batch: { size: 5, wait: '10m' } })
      batch(items: number[]) {
        seen.push(`batch of ${items.length}`);
      }
      @Consumer('manual', { ack: 'manual', prefetch: 1 })
      manual(_n: number, delivery: Delivery) {
        held.push(delivery);
      }
      @Consumer('paused')
      paused() {
        seen.push('resumed');
      }
      @Consumer(queue('ordered', { singleActive: true }), { orderBy: () => 'key', retry: ['20m'] })
      ordered(n: number, { attempt }: Delivery) {
        if (n === 1 && attempt === 1) throw new Error('Not yet.');
        seen.push(`ordered ${n}`);
      }
    }

    const { app, broker, publisher } = await start([Service]);
    await app.get(Consumers).pause('paused');
    for (const name of ['batch', 'manual', 'paused', 'ordered']) for (const n of [1, 2]) await publisher.send(name, n);
    await broker.idle();
    expect([seen, held.length]).toEqual([[], 1]);

    held[0]!.ack();
    await broker.idle();
    expect(held).toHaveLength(2);
    held[1]!.ack();
    await broker.advance('20m');
    void app.get(Consumers).resume('paused');
    await broker.idle();
    expect(seen).toEqual(['batch of 2', 'ordered 1', 'ordered 2', 'resumed', 'resumed']);
  });

  test('a delayed message appears when it is due, and a ttl dead-letters', async () => {
    const reminders = queue('reminders', { ttl: '1d' });
    const { broker, publisher } = await start([], { topology: { queues: [reminders] } });
    await publisher.send(reminders, 'call back', { delay: '3h' });
    await broker.advance('179m');
    expect(broker.published()).toEqual([]);
    await broker.advance('1m');
    expect(broker.published()).toMatchObject([{ routingKey: 'reminders', payload: 'call back' }]);
    await broker.advance('1d');
    expect(broker.deadLetters(reminders)).toMatchObject([{ payload: 'call back', reason: 'expired' }]);
  });

  test('a result that nobody takes is dead-lettered, unless a listener is assumed', async () => {
    const issued = message<{ id: number }>(topic('invoices'), 'issued');
    @Injectable()
    class Service {
      @Consumer('billing', { retry: ['1h', '1h'] })
      @Publish(issued)
      bill(id: number) {
        return { id };
      }
    }

    const { broker, publisher } = await start([Service]);
    await publisher.send('billing', 1);
    await broker.advance('2h');
    expect(broker.deadLetters('billing')).toMatchObject([{ error: { name: 'UnroutableError' } }]);
    const [missing, behind] = [publisher.publish('audit', 'key', 1), publisher.send('billing', 2)];
    broker.assumeListener(issued);
    await expect(missing).rejects.toThrow(UnroutableError);
    await behind;

    broker.assumeListener('audit');
    await publisher.publish('audit', 'key', Buffer.from([1]));
    await broker.idle();
    expect(broker.published(issued).map(({ payload }) => payload.id)).toEqual([2]);
    expect(broker.published('audit')).toMatchObject([{ payload: Buffer.from([1]) }]);
  });

  test.each(['after-handler', 'manual'] as const)(
    'idle rejects while a result has no listener, with %s acks',
    async (ack) => {
      @Injectable()
      class Service {
        @Consumer('billing', { ack })
        @Publish('invoices', 'issued')
        bill(id: number, delivery: Delivery) {
          if (ack === 'manual' && id === 1) delivery.ack();
          return id === 1 ? { id } : undefined;
        }
      }

      const { app, publisher } = await start([Service], { drainTimeout: 0 });
      await publisher.send('billing', 1);
      const broker = TestBroker.of(app);
      const problem =
        /^Service.bill .* no queue took its result for exchange .invoices. with key .issued.+assumeListener/;
      await expect(broker.idle(PATIENT)).rejects.toThrow(problem);
      await expect(broker.advance(1, PATIENT)).rejects.toThrow(UnroutableError);

      broker.assumeListener('invoices');
      await broker.advance('1m', PATIENT);
      expect(broker.published('invoices')).toMatchObject([{ payload: { id: 1 } }]);
      // Neither a delivery that waits for its manual ack nor a failure that its caller was told of is a reason to reject.
      await publisher.send('billing', 2);
      await expect(publisher.publish('audit', 'key', 1)).rejects.toThrow(UnroutableError);
      await broker.idle(PATIENT);
    },
  );

  test('idle names a handler that does not return, and the clock can time it out', async () => {
    @Injectable()
    class Service {
      @Consumer('hanging', { timeout: '1h', retry: false })
      handle(_text: string, { signal }: Delivery) {
        return once(signal, 'abort');
      }
    }

    const { broker, publisher } = await start([Service]);
    await publisher.send('hanging', 'text');
    await expect(broker.idle({ timeout: 50 })).rejects.toThrow("1 handler call(s) on 'hanging' have not returned");
    await broker.advance('1h', { whileRunning: true });
    await broker.idle();
    expect(broker.deadLetters('hanging')).toMatchObject([{ error: { name: 'TimeoutError' } }]);
  });

  test('the clock times out a request', async () => {
    const { broker, rpc } = await start([]);
    const outcome = rpc.request(queue('unanswered'), 1, { timeout: '1h' }).catch((error: unknown) => error);
    await broker.advance('1h');
    expect(await outcome).toBeInstanceOf(RpcTimeoutError);
  });
});

test('idle gives up on messages that never stop', async () => {
  @Injectable()
  class Service {
    @Consumer('loop')
    @Publish(queue('loop'))
    again(n: number) {
      return n + 1;
    }
  }

  const { broker, publisher } = await start([Service]);
  await publisher.send('loop', 0);
  await expect(broker.idle({ timeout: 50 })).rejects.toThrow('feeds its own queue');
});

test('module() moves an app in process, with the objects that it expects to exist', async () => {
  const seen: string[] = [];
  @Injectable()
  class Service {
    constructor(private readonly publisher: Publisher) {}
    onModuleInit() {
      return this.publisher.publish('theirs', 'started', 'early');
    }
    @Consumer(queue('existing', { declare: false }))
    @Bind(topic('theirs', { declare: false }))
    handle(text: string) {
      seen.push(text);
    }
  }

  const credentials = () => Promise.reject(new Error('The vault was asked.'));
  const production = WarrenModule.forRoot({
    url: 'amqps://broker.invalid',
    credentials,
    declare: false,
    consume: false,
  });
  const app = await compile({ imports: [production, TestBroker.module({ consume: true })], providers: [Service] });
  await app.init();
  const broker = TestBroker.of(app);
  await broker.idle();
  expect(seen).toEqual(['early']);
  expect(broker.published('theirs')).toMatchObject([{ payload: 'early' }]);
});

test('publishes are remembered without limit only once a TestBroker wants them', async () => {
  const publishTooMuch = async (app: TestingModule) => {
    await app.init();
    for (let n = 0; n < 3; n++) await app.get(Publisher).send(queue('large'), Buffer.alloc(6 * 1024 * 1024));
  };
  const inProcess = () => compile({ imports: [WarrenModule.forRoot({ url: 'memory://' })] });
  const [unwatched, watched] = [await inProcess(), await inProcess()];
  const broker = TestBroker.of(watched);
  await Promise.all([unwatched, watched].map(publishTooMuch));
  expect(broker.published().length).toBe(3);
  expect(() => TestBroker.of(unwatched).published()).toThrow('Call that first');
});

test('misuse is named, with its fix', async () => {
  @Injectable()
  class Service {
    @Consumer('jobs')
    handle() {}
  }
  const real = await compile({ imports: [WarrenModule.forRoot({ url: 'amqp://broker.invalid' })] });
  const without = await compile({});
  const unstarted = await compile({ imports: [WarrenModule.forRoot({ url: 'memory://' })], providers: [Service] });
  const { app, broker } = await start([Service]);

  expect(() => TestBroker.of(real)).toThrow('Import TestBroker.module()');
  expect(() => TestBroker.of(without)).toThrow('imports WarrenModule');
  expect(() => TestBroker.of(app, 'eu')).toThrow("no connection 'eu'");
  await expect(TestBroker.of(unstarted).idle()).rejects.toThrow('call init() first');
  expect(() => broker.deadLetters('jobs.dlq')).toThrow("Give the work queue's name");
  await expect(broker.advance('soon')).rejects.toThrow('not a duration');
});

test('a bare name selects a queue too, and closing does not wait for a manual ack', async () => {
  @Injectable()
  class Service {
    @Consumer('jobs', { ack: 'manual' })
    handle() {}
  }
  const warren = WarrenModule.forRoot({ drainTimeout: '1h', queues: { jobs: { name: 'eu.jobs' } } });
  const app = await compile({ imports: [warren, TestBroker.module()], providers: [Service] });
  const broker = TestBroker.of(await app.init());
  await app.get(Publisher).send('jobs', 1);
  await broker.idle();
  expect([broker.published('jobs'), broker.published('other')]).toMatchObject([[{ payload: 1 }], []]);
  await apps.pop()!.close();
});
