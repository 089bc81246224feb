import { expect, test } from '@jest/globals';
import { Scratch } from '../../scripts/broker/scratch.js';
import { Child, cleanUp, describeOwnNode, freePort, NODE_TIMEOUT, ownNode, Peer, spawnTs } from '../support/index.js';
import { postgresUrl, sql } from '../support/postgres.js';

const STORY = `
Queue depths with billing paused and 3 orders placed
  billing             3
  billing.retry.1000  0
  billing.dlq         0
  invoice-mail        0

Order A-1 from Ada
  invoiced: 48.00 with tax
  invoice mailed

Order A-2 from Edsger
  attempt 1 failed: The account is locked by another transaction
  retried after 1 s, which it spent on the broker
  invoiced: 30.25 with tax
  invoice mailed

Order A-3 from Nemo
  attempt 1 failed: There is no tax rate for Atlantis
  dead-lettered: kept in billing.dlq, with its error

Queue depths at the end
  billing             0
  billing.retry.1000  0
  billing.dlq         1
  invoice-mail        0
`;

const ONCE = `
Order B-1
  saved together with its event, in one transaction, and then booked
    orders: 1, events delivered: 1, bookings: 1
  its event arrives again, as after a crash, and is not booked twice
    orders: 1, events delivered: 2, bookings: 1

Order B-2
  refused by the database, so its event is rolled back with it
    orders: 1, events delivered: 2, bookings: 1
`;

const onceOn = (database: string) => `\nRunning the outbox and the inbox on ${database}.\n${ONCE}`;

async function outputOf(child) {
  const { code } = await child.exit(NODE_TIMEOUT);
  expect({ code, output: child.output }).toMatchObject({ code: 0 });
  return child.stdout;
}

// The sample's names are plain, so it must not meet anyone else's queues.
describeOwnNode('on RabbitMQ', () => {
  test(
    'npm start starts a node and a PostgreSQL, and tells what happened to each order',
    async () => {
      const output = await outputOf(
        new Child('npm', ['start', '--silent'], { RABBITMQ_URL: undefined, DATABASE_URL: undefined }),
      );
      expect(output.replace(/\d+\.\d+\.\d+/, 'x.y.z').replace(/PostgreSQL \d+(\.\d+)?/, 'PostgreSQL x.y')).toBe(
        `Running the order pipeline on a throwaway RabbitMQ x.y.z.\n${STORY}${onceOn('a throwaway PostgreSQL x.y')}`,
      );
    },
    NODE_TIMEOUT,
  );

  test(
    'a second run on the same broker tells the same, and a run removes only its own dead letter',
    async () => {
      const { url } = await ownNode();
      for (let run = 0; run < 2; run++) {
        expect(await outputOf(spawnTs('scripts/start.ts', [], { RABBITMQ_URL: url }))).toBe(
          `Running the order pipeline on the broker at RABBITMQ_URL.\n${STORY}${onceOn('a temporary database at DATABASE_URL')}`,
        );
      }

      expect(await sql(postgresUrl(), "SELECT to_regclass('bookings') AS found")).toEqual([{ found: null }]);

      const broker = new Peer(url);
      await broker.send('billing.dlq', 'kept', { messageId: 'B-1' });
      await outputOf(spawnTs('scripts/start.ts', [], { RABBITMQ_URL: url }));
      expect((await broker.take('billing.dlq')).content.toString()).toBe('kept');
    },
    NODE_TIMEOUT,
  );
});

test('where no server can be had, it says so and runs on memory:// and PGlite', async () => {
  const empty = new Scratch();
  cleanUp(() => empty.dispose());
  // Debian's PostgreSQL is found without PATH, but not in this version.
  const bare = {
    RABBITMQ_URL: undefined,
    DATABASE_URL: undefined,
    POSTGRES_VERSION: '1',
    PATH: empty.path,
    XDG_CACHE_HOME: empty.path,
  };

  const output = await outputOf(spawnTs('scripts/start.ts', [], bare));
  expect(output).toMatch(/^RabbitMQ [\d.]+ is not available[^]*apt-get install rabbitmq-server/);
  expect(output).toContain(`Running the order pipeline on memory://, the in-process broker, instead.\n${STORY}`);
  expect(output).toContain('apt-get install postgresql');
  expect(output).toContain(onceOn('PGlite, the in-process PostgreSQL, instead'));
});

test('a wrong DATABASE_URL is an error, and no reason to use PGlite', async () => {
  const DATABASE_URL = `postgres://ada:secret@127.0.0.1:${await freePort()}/shop`;
  const start = spawnTs('scripts/start.ts', [], { RABBITMQ_URL: 'memory://', DATABASE_URL });
  expect((await start.exit()).code).toBe(1);
  expect(start.stderr).toMatch(/ECONNREFUSED.*Set DATABASE_URL/);
  expect(start.output).not.toMatch(/secret|Order B-1|\n\s+at /);
});

test('a wrong RABBITMQ_URL is an error, and no reason to use memory://', async () => {
  const start = spawnTs('scripts/start.ts', [], { RABBITMQ_URL: `http://ada:secret@127.0.0.1:${await freePort()}` });
  expect((await start.exit()).code).toBe(1);
  expect(start.stderr).toContain('amqp://');
  expect(start.output).not.toMatch(/secret|Order A-1|\n\s+at /);
});
