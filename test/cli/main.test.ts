import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from '@jest/globals';
import { brokerUrl, freePort, unique } from '../support/index.js';
import { ESCAPES, type Stage, stage, UNSAFE } from './stage.js';

let cli: Stage;
const write = (file: string, text: string) => writeFileSync(join(cli.path, file), text);

beforeAll(async () => {
  cli = await stage();
  const nest = `import { Module } from '@nestjs/common'; const module = (type) => (Module({ imports: [] })(type), type);`;
  write('nothing.js', 'export const answer = 42;');
  write('throws.js', 'throw new Error("DATABASE_URL is not set");');
  write('bad.cjs', '\nconst = 1;');
  write('requires-bad.cjs', 'require("./bad.cjs");');
  write('bad.js', 'export const = 1;');
  write('imports-bad.js', 'import "./bad.js";');
  write('source.ts', '@Module({}) export class AppModule {}');
  write('sole.js', `${nest} export const Jobs = module(class Jobs {}); export class Helper {}`);
  write('several.js', `${nest} export const A = module(class A {}), B = module(class B {});`);
});

test('--help names every command, and loads neither Nest nor the broker client', async () => {
  write('spy.js', `import { register } from 'node:module'; register('./spy-hooks.js', import.meta.url);`);
  write(
    'spy-hooks.js',
    `import { writeSync } from 'node:fs'; export const load = (url, context, next) => (writeSync(2, url + '\\n'), next(url, context));`,
  );
  const { code, stdout, stderr } = await cli.run(['--help'], { NODE_OPTIONS: '--import ./spy.js' });
  expect(code).toBe(0);
  for (const command of ['new', 'run', 'topology', 'queues', 'dlq', 'publish', 'tail'])
    expect(stdout).toMatch(new RegExp(`^  ${command} `, 'm'));
  expect(new Set(stderr.match(/(?<=node_modules\/)[^/]+/g))).toEqual(new Set(['commander']));
  expect(stderr).not.toContain('/commands/');
});

test.each([
  ['nonsense', /unknown command 'nonsense'/],
  ['dlq list', /missing required argument 'queue'/],
  ['dlq list q --limit 0', /whole number of 1 or more/],
  ['dlq purge q --older-than 7', /duration with its unit/],
  ['dlq purge q --older-than 0', /above 0,.* ms, s, m, h and d/],
  ['dlq purge q --older-than 1w', /ms, s, m, h and d/],
  ['dlq purge q --error 503 --error 404 --yes', /--error takes one value/],
  ['run app.js --workers 1 --workers=2', /--workers takes one value/],
  ['dlq purge q --yes --id=', /--id .* not blank/],
  ['dlq purge q --yes --error=', /--error .* not blank/],
  ['dlq purge q --yes --routing-key=', /--routing-key .* not blank/],
  ['dlq list no-such-queue.dlq', /^error: give the name of the work queue/],
  ['queues amqp://app:hunter2@127.0.0.1', /<module-file>. Give the broker with --url/],
  ['queues app:hunter2@127.0.0.1', /with --url/],
  ['run amqp://app:hunter2@127.0.0.1', /with --url/],
  ['dlq list q --module amqp://app:hunter2@127.0.0.1', /as --module. .* with --url/],
  ['tail orders a amqp://app:hunter2@127.0.0.1', /<keys>. .* with --url/],
  ['publish orders key amqp://app:hunter2@127.0.0.1', /as the body/],
  ['publish orders key {} -H big:=12345678901234567890', /would be rounded/],
  ['publish orders key {} -H a=1 -H a=2', /already has a value/],
  ['run app.js --max-memory 512', /^error: --max-memory must be/],
  ['tail amq.default --bind', /default exchange cannot be watched/],
  ['topology requires-bad.cjs', /The error is in .*\/bad\.cjs:2\./],
  ['topology imports-bad.js', /The error is in .*\/bad\.js:1|`node imports-bad.js` names the file/],
  ['dlq purge q', /Add --yes/],
  ['dlq list q --url localhost', /must start with amqp/],
  ['dlq list q --url memory://', /memory:\/\/ broker lives inside its app/],
  ['dlq list q --connection far', /Add --module/],
  ['dlq list q --link=amqp://app:hunter2@far', /unknown option/],
  ['publish orders key {id:1}', /not JSON .* --content-type text\/plain/],
  ['publish orders key {} -H tenant', /name=value/],
  ['run app.js --port 70000', /port from 0 to 65535/],
  ['topology shop.js --format yaml', /Use one of: table, json, mermaid/],
  ['topology missing<escapes>.js', /There is no file/],
  ['topology nothing.js', /exports no Nest module/],
  ['topology throws.js', /Cannot load throws.js: DATABASE_URL is not set/],
  ['topology source.ts', /Build the app and give the built file/],
  ['topology sole.js', /does not import WarrenModule/],
  ['topology several.js', /several modules \(A, B\)/],
  ['topology two-brokers.js --format asyncapi', /'default', 'far'. Choose with --connection/],
  ['topology two-brokers.js --connection near', /no connection 'near'/],
])('warren %j fails with one clear message', async (line, message) => {
  const { code, stdout, stderr } = await cli.run(line.replace('<escapes>', ESCAPES).split(' '));
  expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
  expect(stderr).toMatch(message);
  expect(stderr.match(/^error: /gm)).toHaveLength(1);
  expect(stderr).not.toMatch(/^\s+at |hunter2/m);
  expect(stderr).not.toMatch(UNSAFE);
});

test('a broker that is down, a wrong password and a missing queue are told apart, without the password', async () => {
  const wrong = Object.assign(new URL(brokerUrl()), { password: 'hunter2' });
  const queue = unique('missing');
  const results = await Promise.all([
    cli.run(['dlq', 'list', queue], { RABBITMQ_URL: `amqp://app:hunter2@127.0.0.1:${await freePort()}` }),
    cli.run(['dlq', 'list', queue, '--url', wrong.href]),
    cli.run(['dlq', 'list', queue]),
    cli.run(['topology', 'two-brokers.js'], { BROKEN: '1' }),
  ]);
  const messages = [/listen/i, /password/, /\.dlq' is not available/, /connection 'far' cannot be made: No secret/];
  for (const [index, { code, stderr }] of results.entries()) {
    expect(code).toBe(1);
    expect(stderr).toMatch(/^error: .*\n$/);
    expect(stderr).toMatch(messages[index]);
    expect(stderr).not.toContain('hunter2');
  }
});

test('WARREN_DEBUG shows where a module threw', async () => {
  expect((await cli.run(['topology', 'throws.js'])).stderr).toContain('WARREN_DEBUG=1');
  expect((await cli.run(['topology', 'throws.js'], { WARREN_DEBUG: '1' })).stderr).toMatch(/at .*throws\.js:1/);
});
