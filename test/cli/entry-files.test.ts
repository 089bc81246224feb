import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from '@jest/globals';
import { peer, track, unique } from '../support/index.js';
import { type Stage, stage } from './stage.js';

const IMPORTS = `import { Module } from '@nestjs/common'; import { NestFactory } from '@nestjs/core';
  import { JobsModule } from './jobs.js';`;

/** As in a bundle, none exports its module. */
const ENTRY_FILES = {
  'awaits.js': `${IMPORTS} await NestFactory.createApplicationContext(JobsModule); console.log('Started');`,
  'http.cjs': `const { NestFactory } = require('@nestjs/core'); const { JobsModule } = require('./jobs.cjs');
    NestFactory.create(JobsModule).then((app) => app.listen(0, '127.0.0.1'));`,
  'worker.js': `${IMPORTS} import { runWorker } from 'nestjs-warren/worker'; await runWorker(JobsModule, { workers: 2 });`,
  'configured.js': `${IMPORTS} class Settings {} Module({})(Settings);
    setTimeout(async () => {
      await (await NestFactory.createApplicationContext(Settings, { logger: false })).close();
      await NestFactory.createApplicationContext({ module: JobsModule });
    }, 50);`,
};

const queue = unique('jobs');
const env = { QUEUE: queue };
let cli: Stage;

beforeAll(async () => {
  cli = await stage({ commonJs: true });
  for (const [file, text] of Object.entries(ENTRY_FILES)) writeFileSync(join(cli.path, file), text);
  track(`${queue}.dlq`);
});

test.each(Object.keys(ENTRY_FILES))('topology reads the entry file %s, and starts nothing', async (file) => {
  const { code, stdout, stderr } = await cli.run(['topology', file, '--json'], env);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(JSON.parse(stdout).connections).toMatchObject([{ handlers: [{ name: 'Jobs.handle', queue }] }]);
  expect(await peer.exists(queue)).toBe(false);
});

test('a bundle with a NestFactory of its own is read too, and neither declares nor consumes', async () => {
  const text = `${IMPORTS} void new NestFactory.constructor().createApplicationContext(JobsModule);`;
  writeFileSync(join(cli.path, 'bundle.js'), text);
  const { code, stdout } = await cli.run(['topology', 'bundle.js', '--json'], env);
  expect(code).toBe(0);
  expect(JSON.parse(stdout).connections).toMatchObject([{ handlers: [{ name: 'Jobs.handle', queue }] }]);
  expect(await peer.exists(queue)).toBe(false);
});

test('run hosts the app of an entry file once, and --module consumes nothing of it', async () => {
  const host = cli.start(['run', 'awaits.js'], env);
  await host.line('Worker started');
  expect(await peer.consumers(queue)).toBe(1);
  host.kill();
  expect((await host.exit()).code).toBe(0);

  const published = await cli.run(['publish', 'amq.default', queue, '1', '--module', 'awaits.js'], env);
  expect(published).toMatchObject({ code: 0, stderr: '' });
  const { stdout } = await cli.run(['queues', 'awaits.js', '--json'], env);
  expect(JSON.parse(stdout)).toMatchObject([{ queue, messages: 1, consumers: 0 }]);
});
