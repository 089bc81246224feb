import { afterEach, expect, test } from '@jest/globals';
import { Logger } from '@nestjs/common';
import { context } from '@opentelemetry/api';
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
import { Reply, WarrenEvents } from 'nestjs-warren';
import { map } from 'rxjs';
import { peer, startApp, type TestApp, unique, until } from '../support/index.js';
import { consumerOf, range } from './support.js';

let broken: string | undefined;
function failIf(part: string): void {
  if (broken === part) throw new Error(`The ${part} is broken.`);
}

const processor = {
  onStart: () => failIf('start of a span'),
  onEnd: () => failIf('end of a span'),
  forceFlush: async () => {},
  shutdown: async () => {},
};
new NodeTracerProvider({ spanProcessors: [processor] }).register();
const enter = context.with.bind(context);
context.with = ((...args: Parameters<typeof enter>) => {
  const result = enter(...args);
  failIf('exit from a context');
  return result;
}) as typeof enter;

afterEach(() => void (broken = undefined));

/** Sends messages that succeed, fail for good, and are answered, and expects each to end as it should. */
async function expectHandling(breakIt: (app: TestApp) => void): Promise<void> {
  const [jobs, batches] = [unique('jobs'), unique('batches')];
  const [runs, batched]: [number[], number[]] = [[], []];
  const handle = (n: number) => {
    runs.push(n);
    if (n === 0) throw new Error('declined');
    return n;
  };
  const app = await startApp([
    consumerOf(jobs, handle, { retry: ['1ms'] }, Reply()),
    consumerOf<number[]>(batches, (some) => batched.push(...some), { batch: { size: 2, wait: '1m' } }),
  ]);
  breakIt(app);

  for (const n of range(4)) await Promise.all([app.publisher.send(jobs, n), app.publisher.send(batches, n)]);
  expect((await peer.take(`${jobs}.dlq`)).properties.headers!['x-warren-error']).toBe('declined');
  expect(await app.rpc.request(jobs, 4)).toBe(4);
  await until(() => app.consumers.list().every(({ handled }) => handled === 4));
  broken = undefined;
  await app.close();
  expect([runs.sort(), batched]).toEqual([[0, 0, 1, 2, 3, 4], range(4)]);
}

test.each(['start of a span', 'end of a span', 'exit from a context'])(
  'handling goes on when the tracer throws at the %s',
  (part) => expectHandling(() => (broken = part)),
);

test('handling goes on when the logger throws', () =>
  expectHandling(() => {
    const write = () => failIf('logger');
    Logger.overrideLogger({ log: write, warn: write, error: write });
    broken = 'logger';
  }));

test('what a subscriber of WarrenEvents throws is logged, and handling goes on', async () => {
  const fail = (how: string) => (): never => {
    throw new Error(how);
  };
  let logs!: string[];
  await expectHandling((started) => {
    const events = started.app.get(WarrenEvents);
    logs = started.logs;
    events.pipe(map(fail('in an operator'))).subscribe();
    events.subscribe(fail('directly'));
    events.pipe(map(({ type }) => type)).subscribe(fail('after a pipe'));
    events.subscribe(async () => fail('later')());
  });
  for (const how of ['in an operator', 'directly', 'after a pipe', 'later'])
    expect(logs).toContainEqual(expect.stringContaining(`A subscriber of WarrenEvents threw: ${how}`));
});
