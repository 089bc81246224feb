import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { consumerOf, range } from '../resilience/support.js';
import { brokerUrl, peer, relayTo, spawnTs, startApp, track, unique, until } from '../support/index.js';

function spawnWorker(scenario: string, name: string, env = {}) {
  track(...[1000, 10_000, 60_000].map((delay) => `${name}.retry.${delay}`));
  return spawnTs('test/faults/harmed-process.child.ts', [scenario, name], env);
}

test.concurrent.each([false, true])(
  'a handler that blocks the event loop past the heartbeat runs once, and is acked (it then waits: %p)',
  async (thenWait) => {
    const name = unique('jobs');
    const worker = spawnWorker('Blocking', name, { RABBITMQ_URL: `${brokerUrl()}?heartbeat=1` });
    await worker.line('ready', 60_000);
    await peer.send(name, { thenWait });
    await until(
      () => worker.output.split('Connected to').length > 2,
      () => worker.output,
    );
    // The next message is handled only after the first is acked, and its result is the mark of that.
    await peer.send(name, 'not JSON');
    await until(async () => (await peer.depth(`${name}.dlq`)) > 0 || worker.output.split('finished').length > 2);

    expect(worker.lines.filter((line) => line === 'finished')).toHaveLength(1);
    expect(worker.output).toMatch(/event loop was blocked/i);
    worker.kill('SIGKILL');
    await until(async () => (await peer.consumers(name)) === 0);
    expect(String((await peer.take(`${name}.dlq`)).content)).toBe('not JSON');
    while (await peer.depth(name)) expect(String((await peer.take(name)).content)).toBe('not JSON');
  },
  120_000,
);

test.concurrent(
  'a message that crashes its process costs a healthy job of over 30 s on another queue nothing',
  async () => {
    const [crashing, slow] = [unique('a-crashing'), unique('b-slow')];
    let finished = false;
    const life = async () => {
      const relay = await relayTo();
      const death = new AbortController();
      const crash = async () => {
        await sleep(50);
        relay.dispose();
        death.abort();
      };
      const job = async () => {
        await sleep(31_000, undefined, { signal: death.signal });
        finished = true;
      };
      const app = await startApp([consumerOf(crashing, crash), consumerOf(slow, job)], {
        url: relay.url,
        lazy: true,
        drainTimeout: 0,
      });
      await until(async () => death.signal.aborted || (await isOver()), 'the end of a life', 60_000);
      await app.close();
    };
    const isOver = async () =>
      (await peer.depth(`${slow}.dlq`)) > 0 || (finished && (await peer.depth(`${crashing}.dlq`)) > 0);
    await startApp([consumerOf(crashing, () => {}), consumerOf(slow, () => {})], { consume: false });
    await peer.send(slow, 1);
    await peer.send(crashing, 1);
    while (!(await isOver())) await life();

    expect([finished, await peer.depth(`${slow}.dlq`)]).toEqual([true, 0]);
  },
  240_000,
);

test('70 ordered bodies of 8 MiB pass through a heap of 256 MB in their order, with a bounded number in memory', async () => {
  const name = unique('large');
  const worker = spawnWorker('Large', name, { NODE_OPTIONS: '--max-old-space-size=256' });
  await worker.line('ready', 60_000);
  const note = 'x'.repeat(8 * 2 ** 20);
  worker.kill('SIGSTOP');
  for (const n of range(70)) await peer.send(name, { n, note });
  worker.kill('SIGCONT');
  await worker.line('booked 69 ', 150_000);

  const booked = Array.from(
    worker.output.matchAll(/booked (\d+) with (\d+)/g),
    ([, n, mebibytes]) => [+n!, +mebibytes!] as const,
  );
  expect(booked.map(([n]) => n)).toEqual(range(70));
  expect(Math.max(...booked.map(([, mebibytes]) => mebibytes))).toBeLessThan(400);
}, 240_000);
