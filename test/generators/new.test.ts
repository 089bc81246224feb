import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { gzipSync } from 'node:zlib';
import { beforeEach, expect, jest, test } from '@jest/globals';
import { newCommand } from '../../src/cli/commands/new.js';
import { Folder } from './project.js';

const root = Folder.create();
const log = jest.spyOn(console, 'log').mockImplementation(() => {});
const printed = () => log.mock.calls.join('\n');
let count = 0;
let folder: Folder;
let directory: string;

beforeEach(() => {
  log.mockClear();
  folder = root.in(`my service ${++count}`);
  directory = folder.path;
});

const warrenEntry = () => JSON.parse(folder.read('package.json')).dependencies['nestjs-warren'];

test('it writes the service, installs nothing and prints the next steps', async () => {
  await newCommand(' OrderItems ', { directory });
  const files = folder.snapshot();
  expect(Object.keys(files)).toEqual(
    expect.arrayContaining(['.gitignore', '.dockerignore', '.env.example', 'README.md', 'Dockerfile', 'compose.yaml']),
  );
  expect(Object.keys(files).join()).not.toMatch(/node_modules|\.template/);
  expect(Object.values(files).join()).not.toMatch(/\{\{|undefined|vendor/);
  expect(JSON.parse(files['package.json']!).name).toBe('order-items');
  expect(warrenEntry()).toMatch(/^\^\d+\.\d+\.\d+/);
  expect(printed()).toMatch(/Next:\n {2}cd '.*my service 1'\n {2}npm install/);
});

test('a service without --database has no trace of one', async () => {
  await newCommand('billing', { directory });
  expect(JSON.stringify(folder.snapshot())).not.toMatch(/postgres|database|orders|"pg/i);
});

test.each(['postgres', ' PostGres '])('--database %j adds PostgreSQL, on loopback', async (database) => {
  await newCommand('billing', { directory, database });
  const files = folder.snapshot();
  expect(Object.entries(files).join()).not.toMatch(/\{\{|undefined|\0|jobs\b/);
  expect(JSON.parse(files['package.json']!).dependencies).toHaveProperty('pg');
  expect(files['compose.yaml']!.match(/[\d.:]+:\d+(?=')/g)).toEqual(
    [5672, 15672, 5432, 9464].map((port) => `127.0.0.1:${port}:${port}`),
  );
  for (const text of [printed(), files['README.md']]) expect(text).toContain('up -d --wait rabbitmq postgres');
});

test.each(['mysql', '', 'postgres://ada:secret@127.0.0.1/shop'])('--database %j is refused', async (database) => {
  await expect(newCommand('billing', { directory, database })).rejects.toThrow(
    /^--database takes only 'postgres'(?!.*secret)/,
  );
  expect(folder.snapshot()).toEqual({});
});

test("the image's user is a number, as runAsNonRoot demands", async () => {
  await newCommand('billing', { directory });
  expect(folder.read('Dockerfile')).toMatch(/^USER [1-9]\d*(:\d+)?$/m);
});

test('a dry run lists the files and writes none', async () => {
  await newCommand('billing', { directory, dryRun: true });
  expect(printed()).toMatch(/CREATE .*jobs\.consumer\.ts/);
  expect(folder.snapshot()).toEqual({});
});

test('it writes nothing if one of its files exists', async () => {
  writeFileSync(join(directory, 'tsconfig.json'), 'mine');
  await expect(newCommand('billing', { directory })).rejects.toThrow('tsconfig.json already exists');
  await expect(newCommand('billing', { directory: join(directory, 'tsconfig.json') })).rejects.toThrow('is a file');
  expect(folder.snapshot()).toEqual({ 'tsconfig.json': 'mine' });
});

test.each(['', '9lives', '../up', "it's", 'zürich', 'a\u001b[2J', 'x'.repeat(101)])('%j is refused', async (name) => {
  await expect(newCommand(name, { directory })).rejects.toThrow(/^[ -~ü]* cannot name a class and a queue/);
  expect(folder.snapshot()).toEqual({});
});

test.each([
  ['https://example.com/a/warren.git#v1', 'git+https://example.com/a/warren.git#v1'],
  ['git@example.com:a/warren.git', 'git+ssh://git@example.com:a/warren.git'],
  ['git+ssh://git@example.com/a/warren.git', 'git+ssh://git@example.com/a/warren.git'],
  [' git+file:///srv/warren ', 'git+file:///srv/warren'],
  ['github:a/warren', 'github:a/warren'],
])('--from %j', async (from, entry) => {
  await newCommand('billing', { directory, from });
  expect(warrenEntry()).toBe(entry);
});

test('--from a clone installs through git', async () => {
  const clone = root.in('clone');
  clone.in('.git');
  await newCommand('billing', { directory, from: clone.path });
  expect(warrenEntry()).toBe(`git+${pathToFileURL(clone.path)}`);
});

test('--from a tarball copies it to where the Docker build finds it', async () => {
  writeFileSync(join(root.path, 'w.tgz'), gzipSync('package'));
  await newCommand('billing', { directory, from: join(root.path, 'w.tgz') });
  expect(warrenEntry()).toBe('file:vendor/nestjs-warren.tgz');
  expect(folder.read('vendor/nestjs-warren.tgz')).toBe(root.read('w.tgz'));
  expect(folder.read('Dockerfile')).toContain('COPY vendor vendor\nRUN npm ci');
});

test.each([
  ['https://token@example.com/warren.git', /^--from holds a login(?!.*token)/],
  [join(root.path, 'missing.tgz'), /there is no .*missing\.tgz/],
  [root.path, /cannot be installed from/],
])('a --from that cannot work is refused (%#)', async (from, message) => {
  await expect(newCommand('billing', { directory, from })).rejects.toThrow(message);
  expect(folder.snapshot()).toEqual({});
});
