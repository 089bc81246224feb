import { gzipSync } from 'node:zlib';
import { expect, test } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Consumer } from 'nestjs-warren';
import { peer, relayTo, startApp, unique, until } from '../support/index.js';
import { watchMemory } from '../support/memory.js';

const MIB = 1024 * 1024;
const refusal = (reason: string, fix: RegExp) => ({
  name: 'PublishRefusedError',
  reason,
  message: expect.stringMatching(fix),
});

test('during an outage each limit refuses at once, and what was accepted is sent afterwards', async () => {
  const [sink, relay] = [unique('sink'), await relayTo()];
  await peer.declareQueue(sink);
  const { publisher, health } = await startApp([], { url: relay.url, limits: { buffer: 100_000 } });
  relay.dispose();
  await until(() => !health.check().ready);

  await expect(publisher.send(sink, Buffer.alloc(16 * MIB + 1))).rejects.toMatchObject(
    refusal('too-large', /16777216.*limits\.body/),
  );
  await expect(publisher.send(sink, '', { headers: { big: 'x'.repeat(41 * 1024) } })).rejects.toMatchObject(
    refusal('too-large', /40960.*payload/),
  );
  await expect(publisher.send(sink, '', { headers: { ratio: { '!': 'float', value: 1e300 } } })).rejects.toMatchObject(
    refusal('invalid', /'ratio'/),
  );
  const accepted = [1, 2].map(() => publisher.send(sink, Buffer.alloc(40_000)));
  await expect(publisher.send(sink, Buffer.alloc(40_000))).rejects.toMatchObject(
    refusal('buffer-full', /100000.*no connection.*limits\.buffer/),
  );

  await relay.restore();
  await Promise.all(accepted);
  await publisher.send(sink, Buffer.alloc(40_000));
  expect(await peer.depth(sink)).toBe(3);
});

test('the largest headers leave room for the longest error, whatever frame size the URL asks for', async () => {
  const jobs = unique('jobs');
  const headers = { big: 'x'.repeat(40_900) };

  @Injectable()
  class Failing {
    @Consumer(jobs, { retry: ['1ms'] })
    fail() {
      throw new Error('€'.repeat(100_000));
    }
  }

  const url = new URL((await relayTo()).url);
  url.searchParams.set('frameMax', '8192');
  const { publisher } = await startApp([Failing], { url: url.href });
  await publisher.send(jobs, 'job', { headers });
  expect((await peer.take(`${jobs}.dlq`)).properties.headers).toMatchObject({ ...headers, 'x-warren-attempts': 2 });
});

test('a gzip body that would inflate to 1 GiB is dead-lettered in bounded memory, and the next is handled', async () => {
  const jobs = unique('jobs');
  const handled: unknown[] = [];

  @Injectable()
  class Reading {
    @Consumer(jobs)
    read(job: object) {
      handled.push(job);
    }
  }

  await startApp([Reading]);
  const bomb = Buffer.concat(Array(1024).fill(gzipSync(Buffer.alloc(MIB, ' '))));
  const growth = await watchMemory();
  await peer.publishAll('', jobs, [bomb, gzipSync('{"id":7}')], { contentEncoding: 'gzip' });

  const dead = await peer.take(`${jobs}.dlq`);
  expect(dead.content.equals(bomb)).toBe(true);
  expect(dead.properties.headers).toMatchObject({
    'x-warren-attempts': 1,
    'x-warren-error': expect.stringMatching(/16777216.*limits\.inflated/),
  });
  expect(await growth()).toBeLessThan(200 * MIB);
  await until(() => handled.length > 0);
  expect(handled).toEqual([{ id: 7 }]);
});
