import { beforeAll, expect, test } from '@jest/globals';
import { peer, relayTo, unique } from '../support/index.js';
import { brokerName, ESCAPES, type Stage, stage, UNSAFE } from './stage.js';

let cli: Stage;

beforeAll(async () => {
  cli = await stage();
});

async function boundQueue(type: string, key: string) {
  const [exchange, queue] = [unique('exchange'), unique('queue')];
  await peer.declareExchange(exchange, type);
  await peer.declareQueue(queue);
  await peer.bind(queue, exchange, key);
  return { exchange, queue };
}

test('publish sends the body as it is, persistent, with its headers', async () => {
  const { exchange, queue } = await boundQueue('topic', 'order.*');
  const body = '{ "id": 12345678901234567890 }';
  const flags = ['-H', 'tenant=a=b', '-H', 'tries:=3', '--correlation-id', 'c', '--json'];
  const { stdout } = await cli.run(['publish', exchange, 'order.created', body, ...flags]);
  const { content, properties } = await peer.take(queue);
  expect(content.toString()).toBe(body);
  expect(JSON.parse(stdout).broker).toBe(brokerName());
  expect(properties).toMatchObject({
    messageId: JSON.parse(stdout).messageId,
    contentType: 'application/json',
    correlationId: 'c',
    deliveryMode: 2,
    headers: { tenant: 'a=b', tries: 3 },
  });
});

test('publish reads standard input, and reaches a queue directly', async () => {
  const { queue } = await boundQueue('fanout', '');
  await cli.run(['publish', 'amq.default', queue], {}, '\ufeff{"a":1}');
  expect((await peer.take(queue)).content.toString()).toBe('{"a":1}');
  await cli.run(['publish', '', queue, '--content-type', 'image/png'], {}, Buffer.from([0xff, 0]));
  expect([...(await peer.take(queue)).content]).toEqual([0xff, 0]);
});

test.each([
  ['UTF-16 with a byte order mark', Buffer.from('\ufeff{"a":1}', 'utf16le')],
  ['UTF-16 without one', Buffer.from('{"a":1}', 'utf16le').swap16()],
  ['Latin-1', Buffer.from('{"a":"ü"}', 'latin1')],
])('publish names the encoding as the fault of JSON in %s', async (_, file) => {
  const { code, stderr } = await cli.run(['publish', 'amq.default', unique('queue')], {}, file);
  expect(code).toBe(1);
  expect(stderr).toMatch(/not UTF-8.* Save the file as UTF-8/);
  expect(stderr).not.toContain('quoting');
});

test('publish fails when nothing stores the message, and declares nothing', async () => {
  const [{ exchange }, missing] = [await boundQueue('direct', 'a'), unique('missing')];
  expect(await cli.run(['publish', exchange, 'b', '{}'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('no queue is bound'),
  });
  expect((await cli.run(['publish', missing, 'b', '{}'])).stderr).toContain(
    `the exchange does not exist. Check the names. The broker is ${brokerName()}.`,
  );
  expect((await cli.run(['tail', missing])).stderr).toMatch(/^error: Cannot watch .*no exchange/);
  expect(await peer.exchangeExists(missing)).toBe(false);
});

test("tail --bind shows copies as text, and takes no one's messages", async () => {
  const { exchange, queue } = await boundQueue('topic', '#');
  const text = cli.start(['tail', '--bind', exchange, '--full']);
  const json = cli.start(['tail', '--bind', exchange, 'b.*', '--json', '--count', '1']);
  await Promise.all([text.line('Watching'), json.line('Watching')]);
  await peer.publish(exchange, `a${ESCAPES}`, ESCAPES, { messageId: ESCAPES, headers: { [ESCAPES]: 1 } });
  await peer.publish(exchange, 'b.two', { id: 2 });

  expect((await json.exit()).code).toBe(0);
  expect(JSON.parse(json.stdout)).toMatchObject({ exchange, routingKey: 'b.two', body: '{"id":2}' });
  await text.line('{"id":2}');
  text.kill('SIGINT');
  expect((await text.exit()).code).toBe(0);
  expect(text.stdout.match(/title/g)).toHaveLength(4);
  expect(text.stdout).not.toMatch(UNSAFE);
  expect(await peer.depth(queue)).toBe(2);
});

test('tail --bind matches headers, and fails when its connection does', async () => {
  const [{ exchange }, relay] = [await boundQueue('headers', ''), await relayTo()];
  const tail = cli.start(['tail', '--bind', exchange, '-H', 'region=eu', '--url', relay.url]);
  await tail.line('Watching');
  for (const region of ['us', 'eu']) await peer.publish(exchange, '', `from ${region}`, { headers: { region } });
  await tail.line('from eu');
  relay.cut();
  expect((await tail.exit()).code).toBe(1);
  expect(tail.stdout).not.toContain('from us');
  expect(tail.stderr).toContain('error: Stopped watching');
});

test('tail --bind names its broker, and speaks of direct exchanges only after a silence', async () => {
  const { exchange } = await boundQueue('direct', 'a');
  const tail = cli.start(['tail', '--bind', exchange]);
  expect(await tail.line('Watching')).toBe(`Watching '${exchange}' on ${brokerName()} for #. Ctrl-C stops.`);
  await tail.line('is a direct exchange, give its keys');
});
