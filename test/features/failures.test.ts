import { describe, expect, test } from '@jest/globals';
import { Inject, Injectable, Scope, UseGuards } from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import {
  Bind,
  ConfigError,
  Consumer,
  type DeadLetter,
  direct,
  fanout,
  message,
  type MessageRequest,
  OnDeadLetter,
  type OnDeadLetterOptions,
  PermanentError,
  queue,
  Reply,
  RetryAfterError,
  temporaryQueue,
} from 'nestjs-warren';
import { TestBroker } from 'nestjs-warren/testing';
import { z } from 'zod';
import { consumerOf } from '../resilience/support.js';
import { gate, peer, relayTo, startApp, track, unique, until } from '../support/index.js';

function onDeadLetter(
  name: string,
  handle: (payload: unknown, letter: DeadLetter) => unknown,
  options?: OnDeadLetterOptions,
) {
  @Injectable()
  class Alerts {
    @OnDeadLetter(name, options)
    alert(payload: unknown, letter: DeadLetter) {
      return handle(payload, letter);
    }
  }
  return Alerts;
}

const refuse = () => Promise.reject(new PermanentError('refused'));

describe('@OnDeadLetter', () => {
  test('gets the payload and the letter through its own retries, and the letter stays', async () => {
    const [name, exchange] = [unique('jobs'), unique('events')];
    const calls: [unknown, DeadLetter][] = [];
    const hook = (payload: unknown, letter: DeadLetter) => {
      if (calls.push([payload, letter]) === 1) throw new Error('the pager is down');
    };
    await startApp([
      consumerOf(name, () => Promise.reject(new TypeError('declined')), { retry: ['1ms'] }, Bind(exchange)),
      onDeadLetter(name, hook, { retry: ['1ms'] }),
    ]);
    await peer.publish(exchange, 'pay', { id: 1 }, { messageId: 'm1', headers: { tenant: 'acme' } });
    await until(() => calls.length === 2);

    const letter = {
      messageId: 'm1',
      exchange,
      routingKey: 'pay',
      reason: 'failed',
      attempts: 2,
      error: { name: 'TypeError', message: 'declined' },
      headers: { tenant: 'acme' },
    };
    expect(calls).toMatchObject([
      [{ id: 1 }, letter],
      [{ id: 1 }, letter],
    ]);
    await until(async () => (await peer.depth(`${name}.dlq`)) === 1);
  });

  test('runs in another process if this one dies first', async () => {
    const [name, relay, hung] = [unique('jobs'), await relayTo(), gate()];
    const seen: unknown[] = [];
    const dying = onDeadLetter(name, () => (relay.dispose(), hung.opened));
    await startApp([consumerOf(name, refuse), dying], { url: relay.url, drainTimeout: 0 });
    await peer.send(name, 7);
    await until(() => relay.connections === 0);

    await startApp([consumerOf(name, refuse), onDeadLetter(name, (payload) => seen.push(payload))]);
    await until(() => seen.includes(7));
  });

  test('runs for what a guard refused or nothing can decode, in a request scope, on a renamed and selected queue', async () => {
    const [renamed, seen] = [unique('renamed'), [] as unknown[]];

    @Injectable({ scope: Scope.REQUEST })
    @UseGuards({ canActivate: () => false })
    class Guarded {
      constructor(@Inject(REQUEST) private readonly request: MessageRequest) {}

      @Consumer('jobs')
      handle(_payload: unknown) {}

      @OnDeadLetter('jobs')
      alert(payload: unknown, { error }: DeadLetter) {
        seen.push([payload, error.name, this.request.headers['tenant']]);
      }
    }
    await startApp([Guarded], { queues: { jobs: { name: renamed } }, consume: 'jobs' });
    await peer.publishAll('', renamed, [1, '{'], { headers: { tenant: 'acme' } });
    await until(() => seen.length === 2);

    expect(seen).toEqual([
      [1, 'ForbiddenException', 'acme'],
      [Buffer.from('{'), 'InvalidPayloadError', 'acme'],
    ]);
    expect(await peer.exists(`${renamed}.on-dead-letter`)).toBe(true);
  });

  test.each<[string, () => unknown[], RegExp]>([
    ['no consumer', () => [onDeadLetter('jobs', refuse)], /no @Consumer of this connection handles that queue/],
    [
      'no dead letters',
      () => [consumerOf('jobs', refuse, { ack: 'none' }), onDeadLetter('jobs', refuse)],
      /has no dead letters/,
    ],
    [
      'two methods',
      () => [consumerOf('jobs', refuse), onDeadLetter('jobs', refuse), onDeadLetter('jobs', refuse)],
      /already takes/,
    ],
    ['a handler', () => [consumerOf('jobs', refuse, {}, OnDeadLetter('jobs'))], /cannot share a method/],
    [
      'a wrong option',
      () => [consumerOf('jobs', refuse), onDeadLetter('jobs', refuse, { batch: 1 } as never)],
      /no option 'batch'/,
    ],
  ])('with %s it stops start-up', async (_, providers, expected) => {
    await expect(startApp(providers() as never, { url: 'memory://' })).rejects.toThrow(expected);
  });
});

describe('RetryAfterError', () => {
  test.each([false, true])(
    'brings the message back after that time, on the same attempt (ordered: %p)',
    async (ordered) => {
      const target = queue(unique('jobs'), { singleActive: ordered });
      track(`${target.name}.retry.1000`);
      const calls: { attempt: number; at: number }[] = [];
      const service = consumerOf(
        target,
        (_, { attempt }) =>
          calls.push({ attempt, at: Date.now() }) < 3 ? Promise.reject(new RetryAfterError(150)) : undefined,
        { retry: false, ...(ordered && { orderBy: () => 'key' }) },
      );
      const { consumers, events } = await startApp([service]);
      await peer.send(target.name, 1, { expiration: '60000' });
      await until(() => consumers.list()[0]!.handled === 1);

      expect(calls.map(({ attempt }) => attempt)).toEqual([1, 1, 1]);
      expect(calls[2]!.at - calls[0]!.at).toBeGreaterThanOrEqual(295);
      expect(events.filter(({ type }) => type === 'retry')).toMatchObject([{ delay: 150 }, { delay: 150 }]);
    },
  );

  test('waits on the broker, so other messages flow meanwhile', async () => {
    const name = unique('jobs');
    track(`${name}.retry.4096000`);
    const { consumers } = await startApp([consumerOf(name, (n) => n || Promise.reject(new RetryAfterError('1h')))]);
    await peer.publishAll('', name, [0, 1]);
    await until(async () => consumers.list()[0]!.handled === 1 && (await peer.depth(`${name}.retry.4096000`)) === 1);
  });

  test('waits in the process where the app may not declare a queue', async () => {
    const name = unique('jobs');
    let calls = 0;
    const service = () =>
      consumerOf(name, () => ++calls > 1 || Promise.reject(new RetryAfterError(20)), { retry: false });
    await (await startApp([service()])).close();
    const { consumers } = await startApp([service()], { declare: false });
    await peer.send(name, 1);
    await until(() => consumers.list()[0]!.handled === 1);
    expect([calls, await peer.exists(`${name}.retry.1000`)]).toEqual([2, false]);
  });

  test('after 100 waits each uses up an attempt', async () => {
    let calls = 0;
    const service = consumerOf('jobs', () => (calls++, Promise.reject(new RetryAfterError('2s'))), { retry: ['1s'] });
    const { app, publisher } = await startApp([service], { url: 'memory://' });
    await publisher.send('jobs', 1);
    await TestBroker.of(app).advance('1h');
    expect(calls).toBe(102);
    expect(TestBroker.of(app).deadLetters('jobs')).toMatchObject([{ attempts: 2, error: { name: 'RetryAfterError' } }]);
  });

  test('a request is answered, and a temporary queue drops the message', async () => {
    const [name, exchange] = [unique('jobs'), fanout(unique('events'))];
    const later = () => Promise.reject(new RetryAfterError('2s'));
    const app = await startApp([
      consumerOf(name, later, {}, Reply()),
      consumerOf(temporaryQueue(), later, {}, Bind(exchange)),
    ]);
    await expect(app.rpc.request(name, 1)).rejects.toMatchObject({ remoteCode: 'RETRY_AFTER' });
    await app.publisher.publish(exchange, '', 1);
    await until(() => app.consumers.list()[1]!.dropped === 1);
  });

  test('takes a duration or a date, and refuses anything else', () => {
    expect(new RetryAfterError(' 2 S').delay).toBe(2000);
    expect(new RetryAfterError(new Date(0)).delay).toBe(1);
    for (const delay of ['soon', NaN, -1, '31d', new Date(NaN), null])
      expect(() => new RetryAfterError(delay as never)).toThrow(ConfigError);
  });
});

describe('catchAll', () => {
  test("gives a bound handler what an alternate exchange or another team's binding brings, checked by its contract", async () => {
    const [name, own, theirs] = [unique('jobs'), direct(unique('own')), unique('theirs')];
    const seen: string[] = [];

    @Injectable()
    class Service {
      @Consumer(name, { catchAll: true })
      @Bind(message(own, 'a', z.number()))
      rest(n: number) {
        seen.push(`rest ${n}`);
      }

      @Consumer(name)
      @Bind(own, 'b')
      named(n: number) {
        seen.push(`named ${n}`);
      }
    }
    await startApp([Service]);
    await peer.declareExchange(theirs, 'fanout');
    await peer.withChannel((channel) => channel.bindExchange(own.name, theirs, ''));
    await peer.publishAll(theirs, 'a', [1, { wrong: true }]);
    await peer.publish(own.name, 'b', 2);
    await peer.send(name, 3);

    await until(() => seen.length === 3);
    expect(seen).toEqual(['rest 1', 'named 2', 'rest 3']);
    expect((await peer.take(`${name}.dlq`)).properties.headers!['x-warren-error']).toMatch(/does not fit its schema/);
  });

  test('two on one queue stop start-up', async () => {
    const providers = ['a', 'b'].map((key) => consumerOf('jobs', refuse, { catchAll: true }, Bind('events', key)));
    await expect(startApp(providers, { url: 'memory://' })).rejects.toThrow(/both take every message/);
  });
});
