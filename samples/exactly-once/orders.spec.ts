import { PGlite } from '@electric-sql/pglite';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { Test, type TestingModule } from '@nestjs/testing';
import { Publisher } from 'nestjs-warren';
import { fromPGlite } from 'nestjs-warren/postgres';
import { TestBroker } from 'nestjs-warren/testing';
import { AppModule } from './app.module.js';
import { orderPlaced } from './contracts.js';
import { TABLES } from './database.js';
import { Orders } from './orders.js';

let db: PGlite;
let app: TestingModule;
let broker: TestBroker;

beforeAll(async () => {
  db = await PGlite.create();
  for (const table of TABLES) await db.exec(table);
  app = await Test.createTestingModule({ imports: [AppModule.on(fromPGlite(db)), TestBroker.module()] }).compile();
  broker = TestBroker.of(app);
  await app.init();
}, 60_000);

afterAll(async () => {
  await app.close();
  await db.close();
});

test('a duplicate is booked once', async () => {
  const order = { id: 'A-1', cents: 450 };
  await app.get(Orders).place(order);
  await app.get(Publisher).publish(orderPlaced, order, { messageId: order.id });
  await broker.idle();

  expect((await db.query('SELECT * FROM bookings')).rows).toEqual([{ order_id: 'A-1', cents: 450 }]);
});

test('an order that is rolled back has no event', async () => {
  const order = { id: 'A-2', cents: -1 };
  await expect(app.get(Orders).place(order)).rejects.toThrow('check constraint');
  await broker.idle();

  expect(broker.published(orderPlaced).map(({ payload }) => payload)).not.toContainEqual(order);
});
