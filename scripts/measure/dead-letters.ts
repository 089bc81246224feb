// Measures `warren dlq` on a throwaway node. Build first:
//   npm run build && npm run ts scripts/measure/dead-letters.ts -- [--count 100000] [--bytes 200] [--bin <main.js>]
// It exits non-zero if a letter is lost or out of order. Times and memory are printed, not judged.
import { deepStrictEqual, equal, ok } from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { parseArgs } from 'node:util';
import { connect } from 'amqplib';
import { failureHeaders, originHeaders } from '../../src/core/message/copy.js';
import { deadLetterQueueDeclaration, workQueueDeclaration } from '../../src/core/topology/declarations.js';
import { queue } from '../../src/core/topology/values.js';
import { startNode } from '../broker/index.js';
import { waitFor } from '../broker/wait.js';

const { values } = parseArgs({
  options: {
    count: { type: 'string', default: '100000' },
    bytes: { type: 'string', default: '200' },
    bin: { type: 'string', default: 'dist/esm/cli/main.js' },
  },
});
const [count, bytes] = [Number(values.count), Number(values.bytes)];
const QUEUE = 'payments';
const DLQ = `${QUEUE}.dlq`;
const ALL = Array.from({ length: count }, (_, id) => id);
const REPORT_PEAK =
  'data:text/javascript,process.on("exit",()=>process.stderr.write(`peak ${process.resourceUsage().maxRSS}`))';

ok(existsSync(values.bin), `There is no ${values.bin}. Run npm run build.`);
const node = await startNode();
const connection = await connect(node.url, { noDelay: true });
const channel = await connection.createConfirmChannel();
const depth = async (name: string): Promise<number> => (await channel.checkQueue(name)).messageCount;

async function fill(): Promise<void> {
  const body = Buffer.from(JSON.stringify('x'.repeat(Math.max(bytes - 2, 0))));
  const failure = failureHeaders(new Error('The gateway timed out.'), Date.now());
  const window = Math.min(1000, Math.ceil(8e6 / bytes));
  for (const id of ALL) {
    const origin = { exchange: 'orders', routingKey: id % 2 ? 'order.odd' : 'order.even', attempts: 4, deferrals: 0 };
    channel.sendToQueue(DLQ, body, { messageId: String(id), headers: { ...originHeaders(QUEUE, origin), ...failure } });
    if (id % window === 0) await channel.waitForConfirms();
  }
  await channel.waitForConfirms();
}

/** Empties a queue, and gives the ids in their order. */
async function drain(name: string): Promise<number[]> {
  const [expected, ids] = [await depth(name), [] as number[]];
  await channel.prefetch(200);
  const { consumerTag } = await channel.consume(name, (message) => {
    ids.push(Number(message!.properties.messageId));
    channel.ack(message!);
  });
  ok(await waitFor(() => ids.length >= expected, 600_000));
  await channel.cancel(consumerTag);
  return ids;
}

/** Runs `warren dlq`, prints its figures, and gives the ids that it listed. The time includes starting and connecting. */
async function measure(label: string, letters: number, action: string, ...flags: string[]): Promise<number[]> {
  const start = performance.now();
  const args = ['--import', REPORT_PEAK, values.bin, 'dlq', action, QUEUE, '--url', node.url, '--json', ...flags];
  const child = spawn(process.execPath, args);
  const [stderr, closed, ids] = [text(child.stderr), once(child, 'close'), [] as number[]];
  for await (const line of createInterface({ input: child.stdout })) {
    const id = /^\{"messageId":"(\d+)"/.exec(line)?.[1];
    if (id) ids.push(Number(id));
  }
  equal((await closed)[0], 0, await stderr);
  const seconds = (performance.now() - start) / 1000;
  const megabytes = (Number(/peak (\d+)$/.exec(await stderr)![1]) * 1024) / 1e6;
  console.log(
    `${label}: ${seconds.toFixed(1)} s, ${Math.round(letters / seconds)} a second, peak RSS ${Math.round(megabytes)} MB`,
  );
  return ids;
}

async function killHalfway(): Promise<void> {
  const child = spawn(process.execPath, [values.bin, 'dlq', 'replay', QUEUE, '--url', node.url], { stdio: 'ignore' });
  const closed = once(child, 'close');
  while (child.exitCode === null && (await depth(QUEUE)) < count / 2) await new Promise((go) => setTimeout(go, 5));
  child.kill('SIGKILL');
  equal((await closed)[1], 'SIGKILL', 'The replay ended before it could be killed. Raise --count.');
  // The broker takes a moment to notice, and to requeue what the process held.
  await new Promise((go) => setTimeout(go, 5000));

  const [replayed, kept] = [await drain(QUEUE), await drain(DLQ)];
  const distinct = new Set([...replayed, ...kept]).size;
  const twice = replayed.length + kept.length - distinct;
  console.log(
    `killed halfway: ${replayed.length} replayed, ${kept.length} kept, ${twice} in both, ${count - distinct} lost`,
  );
  equal(distinct, count);
}

try {
  console.log(`${count} dead letters of ${bytes} bytes, RabbitMQ ${node.version}, Node ${process.version}`);
  for (const declaration of [workQueueDeclaration('', queue(QUEUE), QUEUE), deadLetterQueueDeclaration(QUEUE)])
    await channel.assertQueue(declaration.name, declaration);

  await fill();
  deepStrictEqual(await measure('list', count, 'list'), ALL);
  deepStrictEqual(await measure('list --limit 10, after a listing', count, 'list', '--limit', '10'), ALL.slice(0, 10));
  await measure('replay', count, 'replay');
  deepStrictEqual([await drain(QUEUE), await depth(DLQ)], [ALL, 0]);

  await fill();
  await measure('replay every second one', count / 2, 'replay', '--routing-key', 'order.odd');
  deepStrictEqual(
    [await drain(QUEUE), await drain(DLQ)],
    [1, 0].map((rest) => ALL.filter((id) => id % 2 === rest)),
  );

  await fill();
  await killHalfway();
  console.log('Nothing was lost, and listings and replays kept the order.');
} finally {
  await connection.close();
  await node.dispose();
}
