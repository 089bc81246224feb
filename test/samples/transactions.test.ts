import { PGlite } from '@electric-sql/pglite';
import { afterEach, beforeAll, beforeEach, describe, expect, jest, test } from '@jest/globals';
import type { DynamicModule, InjectionToken, ModuleMetadata } from '@nestjs/common';
import { Test, type TestingModule } from '@nestjs/testing';
import { drizzle } from 'drizzle-orm/node-postgres';
import { Publisher, RpcClient } from 'nestjs-warren';
import { TestBroker } from 'nestjs-warren/testing';
import pg from 'pg';
import { DataSource } from 'typeorm';
import { AppModule } from '../../samples/exactly-once/app.module.js';
import { TABLES } from '../../samples/exactly-once/database.js';
import { Orders } from '../../samples/exactly-once/orders.js';
import { fromMyLibrary } from '../../samples/transactions/adapter.js';
import { Checkout, Gateway } from '../../samples/transactions/checkout.js';
import { withDrizzle, withPg, withPrisma, withTypeOrm } from '../../samples/transactions/libraries.js';
import { Order, orderPaid, orderPlaced, Payment } from '../../samples/transactions/model.js';
import { cleanUp, spawnTs } from '../support/index.js';
import { freshDatabase } from '../support/postgres.js';
import { prismaClient } from '../transactions/prisma/client.js';

const order = { id: 'A-1', cents: 450 };
const PATIENT = { timeout: '30s' } as const;
let url: string;
let pool: pg.Pool;
let source: DataSource;
let app: TestingModule;
let broker: TestBroker;

beforeAll(async () => {
  url = await freshDatabase();
  pool = new pg.Pool({ connectionString: url });
  source = new DataSource({ type: 'postgres', driver: pg, url, entities: [Order, Payment], synchronize: true });
  await source.initialize();
  cleanUp(() => Promise.all([pool.end(), source.destroy()]));
});

afterEach(() => app?.close());

// The samples' names are plain, so they run on the in-process broker.
async function start(imports: ModuleMetadata['imports'] = [], providers: ModuleMetadata['providers'] = []) {
  app = await Test.createTestingModule({ imports: [...imports, TestBroker.module()], providers }).compile();
  app.useLogger(false);
  broker = TestBroker.of(app);
  await app.init();
}

function providing(provide: InjectionToken, useValue: unknown): DynamicModule {
  return { module: class Clients {}, global: true, providers: [{ provide, useValue }], exports: [provide] };
}

describe('the set-up for a library publishes after a commit', () => {
  const publish = (transaction: object) => app.get(Publisher).publish(orderPlaced, order, { transaction });

  async function expectPublished(client: DynamicModule, warren: DynamicModule, commit: () => Promise<unknown>) {
    await start([client, warren]);
    broker.assumeListener(orderPlaced);
    await commit();
    await broker.idle(PATIENT);
    expect(broker.published(orderPlaced)).toMatchObject([{ payload: order }]);
  }

  test('pg', () =>
    expectPublished(providing(pg.Pool, pool), withPg, async () => {
      const client = await pool.connect();
      await client.query('BEGIN');
      await publish(client);
      await client.query('COMMIT');
      client.release();
    }));

  test('Prisma', async () => {
    const prisma = await prismaClient({ connectionString: url });
    cleanUp(() => prisma.$disconnect());
    await expectPublished(providing('PRISMA', prisma), withPrisma, () => prisma.$transaction(publish));
  });

  test('Drizzle', () => {
    const db = drizzle(pool);
    return expectPublished(providing('DRIZZLE', db), withDrizzle, () => db.transaction(publish));
  });
});

describe('on TypeORM', () => {
  beforeEach(async () => {
    await start([providing(DataSource, source), withTypeOrm], [Checkout, Gateway]);
    await source.query('TRUNCATE orders, payments, warren.inbox');
    broker.assumeListener(orderPaid);
  });

  test('an order is charged and paid once, through a retry and a duplicate', async () => {
    const gateway = app.get(Gateway);
    const charge = gateway.charge.bind(gateway);
    const calls = jest.spyOn(gateway, 'charge').mockImplementationOnce(async (...args) => {
      await charge(...args);
      throw new Error('The answer was lost.');
    });
    await app.get(Checkout).place(order);
    await broker.advance('1s', PATIENT);
    await app.get(Publisher).publish(orderPlaced, order);
    await broker.idle(PATIENT);

    expect(calls).toHaveBeenCalledTimes(2);
    expect([...gateway.charges]).toEqual([['charge-A-1', 450]]);
    expect(await source.manager.count(Payment)).toBe(1);
    expect(broker.published(orderPaid)).toMatchObject([{ payload: { orderId: 'A-1' } }]);
  });

  test('a batch leaves its duplicates out', async () => {
    for (const id of ['a', 'b', 'a']) await app.get(Publisher).send('imports', { id, cents: 1 }, { messageId: id });
    await broker.advance('2m', PATIENT);
    expect(await source.manager.count(Order)).toBe(2);
    expect(broker.deadLetters('imports')).toEqual([]);
  });

  test('a repeated request gets the first reply', async () => {
    const redeem = () => app.get(RpcClient).request('vouchers', 'A-1');
    expect([await redeem(), await redeem()]).toEqual(Array(2).fill((await source.manager.find(Payment))[0]!.id));
  });
});

test('a repository of @nestjs-cls/transactional publishes outside a handler and inside one', async () => {
  const program = spawnTs('test/samples/cls-program.ts', [], { DATABASE_URL: url });
  expect([(await program.exit(50_000)).code, program.output]).toEqual([0, '["outside","inside"]\n']);
});

test('the adapter for another library carries an order to its booking', async () => {
  const db = await PGlite.create();
  cleanUp(() => db.close());
  for (const table of TABLES) await db.exec(table);
  await start([AppModule.on(fromMyLibrary(db))]);
  await app.get(Orders).place(order);
  await broker.idle(PATIENT);
  expect((await db.query('SELECT order_id FROM bookings')).rows).toEqual([{ order_id: 'A-1' }]);
});
