import { describe, expect, test } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Bind, Consumer, type Delivery, direct, headers, Publish, queue, topic, UnroutableError } from 'nestjs-warren';
import { gate, peer, startApp, unique, until } from '../support/index.js';

describe('Publisher', () => {
  test.each([
    ['an object', { id: 1 }, '{"id":1}', 'application/json'],
    ['null', null, 'null', 'application/json'],
    ['a string', 'grüße', 'grüße', 'text/plain'],
    ['a Buffer', Buffer.from('raw'), 'raw', 'application/octet-stream'],
    ['a view of bytes', new Uint8Array([120, 114, 97, 119]).subarray(1), 'raw', 'application/octet-stream'],
  ])('sends %s without an envelope, persistent and with an id', async (_, payload, body, contentType) => {
    const target = queue(unique('wire'));
    const { publisher } = await startApp();
    await publisher.send(target, payload);
    const { content, properties } = await peer.take(target.name);
    expect(content.toString()).toBe(body);
    expect(properties).toMatchObject({
      contentType,
      deliveryMode: 2,
      messageId: expect.stringMatching(/^[\w-]{16,}$/),
    });
  });

  test('sends the properties and headers that it is given', async () => {
    const target = queue(unique('properties'), { type: 'classic' });
    const { publisher } = await startApp();
    const given = {
      messageId: 'm',
      correlationId: 'c',
      replyTo: 'r',
      type: 't',
      appId: 'a',
      priority: 3,
      timestamp: 5,
      contentType: 'text/csv',
    };
    await publisher.send(target, 'a,b', {
      ...given,
      persistent: false,
      expiration: '1m',
      headers: { n: 1, 'x-warren-attempts': 9 },
    });
    const { properties } = await peer.take(target.name);
    expect(properties).toMatchObject({ ...given, deliveryMode: 1, expiration: '60000' });
    expect(properties.headers).toEqual({ n: 1 });
  });

  test('declares a value on first use and a bare name never, and keeps the order meanwhile', async () => {
    const [value, bare, target] = [direct(unique('value')), unique('bare'), queue(unique('first-use'))];
    const { publisher } = await startApp();
    await publisher.publish(value, 'key', {}, { mandatory: false });
    await expect(publisher.publish(bare, 'key', {})).rejects.toThrow(UnroutableError);
    await expect(publisher.send(bare, {})).rejects.toThrow(UnroutableError);
    expect([await peer.exchangeExists(value.name), await peer.exchangeExists(bare), await peer.exists(bare)]).toEqual([
      true,
      false,
      false,
    ]);
    await expect(publisher.publish(topic(value.name), 'key', {})).rejects.toThrow(/two definitions: type is 'direct'/);

    await Promise.all([publisher.send(target, 1), publisher.send(target.name, 2), publisher.send(target, 3)]);
    expect(await peer.exists(`${target.name}.dlq`)).toBe(true);
    for (const n of ['1', '2', '3']) expect((await peer.take(target.name)).content.toString()).toBe(n);
  });

  test('a value that is written anew at each call is still checked against the first', async () => {
    const name = unique('inline');
    const { publisher } = await startApp();
    for (const n of [1, 2]) await publisher.send(queue(name, { ttl: '1h' }), n);
    await publisher.send(queue(name, { ttl: '60m' }), 3);
    await expect(publisher.send(queue(name, { ttl: '2h' }), 4)).rejects.toThrow(/two definitions: x-message-ttl/);
    await publisher.send(queue(name, { ttl: '1h' }), 5);
    for (const n of ['1', '2', '3', '5']) expect((await peer.take(name)).content.toString()).toBe(n);
  });

  test('rejects exactly the unroutable ones, even when ids and bodies repeat', async () => {
    const [exchange, target] = [headers(unique('by-header')), unique('bound')];
    const { publisher } = await startApp([], {
      topology: { bindings: [{ from: exchange, to: target, keys: { wanted: true } }] },
    });
    const wanted = Array.from({ length: 300 }, (_, n) => n % 3 !== 1);
    const outcomes = await Promise.allSettled(
      wanted.map((value) => publisher.publish(exchange, '', 'same', { messageId: 'same', headers: { wanted: value } })),
    );
    expect(outcomes.map(({ status }) => status === 'fulfilled')).toEqual(wanted);
  });

  test('a burst past the buffer limit is taken while the broker confirms', async () => {
    const target = queue(unique('burst'));
    const { publisher } = await startApp([], { limits: { buffer: 100_000 } });
    await publisher.send(target, 'first');
    await Promise.all(Array.from({ length: 50 }, () => publisher.send(target, Buffer.alloc(10_000))));
    await until(async () => (await peer.depth(target.name)) === 51);
  });

  test('publishAll refuses an option that stands beside the payload', async () => {
    const target = queue(unique('stray'));
    const { publisher } = await startApp();
    const items = [1].map((payload) => ({ queue: target, payload, delay: '1h' }));
    await expect(publisher.publishAll(items)).rejects.toThrow(/the key 'delay'.*under options/);
    expect(await peer.exists(target.name)).toBe(false);
  });

  test('a full queue refuses', async () => {
    const target = queue(unique('full'), { type: 'classic', maxLength: 1 });
    const { publisher } = await startApp();
    await publisher.send(target, 1);
    await expect(publisher.send(target, 2)).rejects.toMatchObject({ name: 'PublishRefusedError', reason: 'nack' });
  });

  test.each<[string, unknown, object, RegExp]>([
    ['undefined', undefined, {}, /send null/],
    ['NaN', { n: NaN }, {}, /payload\.n is NaN/],
    ['a Map', new Map([[1, 2]]), {}, /it is of type Map/],
    ['an Error', new Error('no'), {}, /it is of type Error/],
    ['headers in a Map', {}, { headers: new Map() }, /headers must be a plain object/],
    ['an unknown option', {}, { persistant: false }, /no option 'persistant'/],
    ['a bad expiration', {}, { expiration: 'soon' }, /expiration must be/],
    ['a long id', {}, { messageId: 'é'.repeat(128) }, /messageId must be a string of at most 255 bytes/],
  ])('refuses %s, naming the cause', async (_, payload, options, message) => {
    const { publisher } = await startApp();
    await expect(publisher.send(unique('never'), payload, options)).rejects.toMatchObject({
      code: 'WARREN_PUBLISH_REFUSED',
      message: expect.stringMatching(message),
    });
  });

  test('an aborted message that was not yet sent never is; closing waits for confirms and then refuses', async () => {
    const target = queue(unique('aborted'));
    const { publisher, close } = await startApp();
    const controller = new AbortController();
    const aborted = publisher.send(target, 'aborted', { signal: controller.signal });
    controller.abort(new Error('changed my mind'));
    await expect(aborted).rejects.toThrow('changed my mind');

    const unawaited = publisher.send(target, 'kept');
    await close();
    await unawaited;
    await expect(publisher.send(target, 'late')).rejects.toMatchObject({ reason: 'closed' });
    expect([(await peer.take(target.name)).content.toString(), await peer.depth(target.name)]).toEqual(['kept', 0]);
  });
});

describe('@Publish under @Consumer', () => {
  test('publishes each element under an id that a redelivery repeats, and nothing for undefined', async () => {
    const [input, output, exchange] = [unique('input'), unique('output'), unique('parts')];

    @Injectable()
    class Splitter {
      @Consumer(input)
      @Publish(exchange, (part: string) => `part.${part}`, { each: true })
      split(text: string) {
        return text === '' ? undefined : text.split(' ');
      }
    }

    const { consumers } = await startApp([Splitter], { topology: { bindings: [{ from: exchange, to: output }] } });
    for (const [text, messageId] of [['', 'empty'], ['a a', 'one'], ['a a', 'one'], ['a', 'two'], ['b'], ['b']])
      await peer.send(input, text, { messageId });
    await until(() => consumers.list()[0]!.handled === 6);

    const published = [];
    for (let message; (message = await peer.get(output));) published.push(message);
    const ids = published.map(({ properties }) => properties.messageId);
    expect(published.map(({ fields }) => fields.routingKey).join()).toBe(
      'part.a,part.a,part.a,part.a,part.a,part.b,part.b',
    );
    expect(ids.slice(2, 4)).toEqual(ids.slice(0, 2));
    expect(new Set(ids).size).toBe(5);
  });

  test('the results of two events that share an id have different ids', async () => {
    const [input, events, output] = [unique('input'), unique('events'), queue(unique('output'))];

    @Injectable()
    class Ledger {
      @Consumer(input)
      @Bind(events)
      @Publish(output)
      book() {
        return {};
      }
    }

    const { publisher } = await startApp([Ledger]);
    for (const key of ['charged', 'refunded']) await publisher.publish(events, key, {}, { messageId: 'order-1' });
    const [first, second] = [await peer.take(output.name), await peer.take(output.name)];
    expect(first.properties.messageId).not.toBe(second.properties.messageId);
  });

  test('a publish that fails is tried again without running the handler again, and the ack waits for it', async () => {
    const [input, output] = [unique('input'), queue(unique('output'), { type: 'classic', maxLength: 1 })];
    let calls = 0;

    @Injectable()
    class Service {
      @Consumer(input, { retry: Array(200).fill('50ms') })
      @Publish(output)
      handle(text: string, delivery: Delivery) {
        calls++;
        delivery.ack();
        return text;
      }
    }

    const { publisher, consumers, logs } = await startApp([Service]);
    await publisher.send(output, 'in the way');
    await publisher.send(input, 'result');
    await until(() => logs.some((line) => line.includes('cannot publish its result')));
    expect(consumers.list()[0]).toMatchObject({ handled: 0, active: 1 });

    await peer.take(output.name);
    expect((await peer.take(output.name)).content.toString()).toBe('result');
    await until(() => consumers.list()[0]!.handled === 1);
    expect(calls).toBe(1);
  });

  test.each([
    ['unroutable', {}, 'UnroutableError'],
    ['impossible to encode', { n: NaN }, 'PublishRefusedError'],
  ])('a result that is %s dead-letters the incoming message with that cause', async (_, result, cause) => {
    const input = unique('input');
    let calls = 0;

    @Injectable()
    class Service {
      @Consumer(input, { retry: ['10ms', '10ms'] })
      @Publish(unique('nobody'), 'key')
      handle() {
        calls++;
        return result;
      }
    }

    const { publisher } = await startApp([Service]);
    await publisher.send(input, 'order');
    const dead = await peer.take(`${input}.dlq`);
    expect([dead.content.toString(), dead.properties.headers!['x-warren-error-name'], calls]).toEqual([
      'order',
      cause,
      1,
    ]);
  });

  test('a handler that is running at shutdown still gets its result published', async () => {
    const [input, output] = [unique('input'), queue(unique('output'))];
    const { opened, open } = gate();

    @Injectable()
    class Service {
      @Consumer(input)
      @Publish(output)
      async handle() {
        await opened;
        return 'done';
      }
    }

    const { publisher, consumers, close } = await startApp([Service]);
    await publisher.send(input, {});
    await until(() => consumers.list()[0]!.running === 1);
    const closed = close();
    await until(() => consumers.list()[0]!.state === 'draining');
    open();
    await closed;
    expect([await peer.depth(input), await peer.depth(output.name)]).toEqual([0, 1]);
  });
});
