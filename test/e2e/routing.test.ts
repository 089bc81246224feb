import { expect, test } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import {
  Bind,
  Consumer,
  type Delivery,
  direct,
  fanout,
  headers,
  temporaryQueue,
  topic,
  UnroutableError,
} from 'nestjs-warren';
import { peer, startApp, track, unique, until } from '../support/index.js';

test('handlers that share a queue each get their own messages, from every type of exchange and after a retry', async () => {
  const name = unique('shared');
  const [events, levels, all, documents] = [
    topic(unique('events')),
    direct(unique('levels')),
    fanout(unique('all')),
    headers(unique('documents')),
  ];
  const seen: string[] = [];
  const note = (handler: string, text: string, { attempt }: Delivery) => {
    if (attempt === 1) throw new Error('once more');
    seen.push(`${handler}:${text}`);
  };

  @Injectable()
  @Consumer(name, { retry: ['10ms'], concurrency: 4 })
  class Service {
    @Bind(events, 'order.*')
    @Bind(events, ['refund.#'])
    orders(text: string, delivery: Delivery) {
      note('orders', text, delivery);
    }

    @Bind(events, 'user.*')
    users(text: string, delivery: Delivery) {
      note('users', text, delivery);
    }

    @Bind(levels, ['error', '*'])
    errors(text: string, delivery: Delivery) {
      note('errors', text, delivery);
    }

    @Bind(all)
    everyone(text: string, delivery: Delivery) {
      note('everyone', text, delivery);
    }

    @Bind(documents, { format: 'pdf', pages: 2 })
    pdfs(text: string, delivery: Delivery) {
      note('pdfs', text, delivery);
    }

    @Bind(documents, { format: 'zip' })
    zips(text: string, delivery: Delivery) {
      note('zips', text, delivery);
    }

    @Consumer(name)
    rest(text: string, delivery: Delivery) {
      note('rest', text, delivery);
    }
  }

  const { publisher } = await startApp([Service]);
  await publisher.publish(events, 'order.created', 'a');
  await publisher.publish(events, 'refund', 'b');
  await publisher.publish(events, 'user.created', 'c');
  await publisher.publish(levels, 'error', 'd');
  await publisher.publish(all, 'anything', 'e');
  await publisher.publish(documents, '', 'f', { headers: { format: 'pdf', pages: 2 } });
  await publisher.publish(documents, '', 'g', { headers: { format: 'zip', pages: 2 } });
  await publisher.send(name, 'h');
  await expect(publisher.publish(levels, 'info', 'x')).rejects.toThrow(UnroutableError);

  await until(() => seen.length === 8);
  expect(seen.sort()).toEqual([
    'errors:d',
    'everyone:e',
    'orders:a',
    'orders:b',
    'pdfs:f',
    'rest:h',
    'users:c',
    'zips:g',
  ]);
});

test('handlers are chosen through exchange-to-exchange bindings and alternate exchanges', async () => {
  const name = unique('bridged');
  const unclaimed = fanout(unique('unclaimed'));
  const front = topic(unique('front'), { arguments: { 'alternate-exchange': unclaimed.name } });
  const back = topic(unique('back'));
  const seen: string[] = [];

  @Injectable()
  @Consumer(name)
  class Service {
    @Bind(back, '*.created')
    created(_: string, { exchange }: Delivery) {
      seen.push(`created via ${exchange}`);
    }

    @Bind(back, '*.deleted')
    deleted() {
      seen.push('deleted');
    }

    @Bind(unclaimed)
    other(_: string, { routingKey }: Delivery) {
      seen.push(`other ${routingKey}`);
    }
  }

  const { publisher } = await startApp([Service], {
    topology: { bindings: [{ from: front, to: back, keys: 'order.*' }] },
  });
  for (const key of ['order.created', 'order.deleted', 'user.created']) await publisher.publish(front, key, '');
  await until(() => seen.length === 3);
  expect(seen).toEqual([`created via ${front.name}`, 'deleted', 'other user.created']);
});

test('a message from a stale binding reaches no handler, waits for one; unbind removes the binding', async () => {
  const [name, events] = [unique('stale'), unique('events')];
  const seen: string[] = [];

  @Injectable()
  class Service {
    @Consumer(name, { retry: ['10ms'] })
    @Bind(events, 'new')
    handle(text: string) {
      seen.push(text);
    }
  }

  const first = await startApp([Service]);
  await peer.bind(name, events, 'old');
  await first.publisher.publish(events, 'old', 'stale');
  await first.publisher.send(name, 'straight');
  track(`${name}.retry.1000`);
  const { properties } = await peer.take(`${name}.retry.1000`);
  expect(properties.headers).toMatchObject({
    'x-warren-attempts': 0,
    'x-warren-error': expect.stringMatching(/No handler takes.*catchAll/),
  });
  await until(() => seen.length > 0);
  expect(seen).toEqual(['straight']);

  const second = await startApp([Service], { topology: { unbind: [{ from: events, to: name, keys: 'old' }] } });
  await expect(second.publisher.publish(events, 'old', 'stale')).rejects.toThrow(UnroutableError);
});

test('a retry returns to its own queue and not to other subscribers', async () => {
  const [events, flaky, steady] = [unique('events'), unique('flaky'), unique('steady')];
  const seen: string[] = [];

  @Injectable()
  class Service {
    @Consumer(flaky, { retry: ['10ms'] })
    @Bind(events)
    flaky(_: object, { attempt }: Delivery) {
      seen.push(`flaky ${attempt}`);
      if (attempt === 1) throw new Error('again');
    }

    @Consumer(steady)
    @Bind(events)
    steady() {
      seen.push('steady');
    }
  }

  const { publisher, close } = await startApp([Service]);
  await publisher.publish(events, 'key', {});
  await until(() => seen.includes('flaky 2') && seen.includes('steady'));
  await close();
  expect(seen.sort()).toEqual(['flaky 1', 'flaky 2', 'steady']);
  expect(await peer.depth(steady)).toBe(0);
});

test('every running instance gets a broadcast on its temporary queue, even with consume: false; a failure is reported', async () => {
  const logs = fanout(unique('logs'));
  const inbox = temporaryQueue();
  const seen: string[] = [];

  @Injectable()
  class Listener {
    @Consumer(inbox)
    @Bind(logs)
    handle(line: string) {
      if (line === 'bad') throw new Error('cannot');
      seen.push(line);
    }
  }

  const [a, b] = [await startApp([Listener]), await startApp([Listener], { consume: false })];
  await a.publisher.publish(logs, '', 'bad');
  await a.publisher.publish(logs, '', 'hello');
  await until(() => seen.length === 2);
  expect(b.events).toContainEqual(expect.objectContaining({ type: 'dropped', error: new Error('cannot') }));
  expect(await a.queues.stats(inbox)).toEqual({ messages: 0, consumers: 1 });

  await Promise.all([a.close(), b.close()]);
  const { publisher } = await startApp();
  await until(
    () =>
      publisher.publish(logs, '', 'late').then(
        () => false,
        (error) => error instanceof UnroutableError,
      ),
    'the queues to go',
  );
  await publisher.publish(logs, '', 'late', { mandatory: false });
});
