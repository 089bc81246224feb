import { setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import { Consumers, type Database, Publisher } from 'nestjs-warren';
import { AppModule } from './app.module.js';
import { orderPlaced } from './contracts.js';
import { TABLES } from './database.js';
import { Orders } from './orders.js';

const good = { id: 'B-1', cents: 4200 };
const bad = { id: 'B-2', cents: -1 };

/** Places two orders in an empty database, and prints what that holds after each step. */
export async function tellStory(database: Database): Promise<void> {
  for (const table of TABLES) await database.query(table);
  const app = await NestFactory.createApplicationContext(AppModule.on(database), {
    logger: false,
    abortOnError: false,
  });
  const acked = () => app.get(Consumers).list()[0]!.handled;

  async function showOnceAcked(count: number, step: string): Promise<void> {
    for (const deadline = Date.now() + 30_000; acked() < count; await sleep(10)) {
      if (Date.now() > deadline) throw new Error("No event came within 30 s. Does another program consume 'bookings'?");
    }
    const [rows] = await database.query(
      'SELECT (SELECT count(*) FROM orders) AS orders, (SELECT count(*) FROM bookings) AS bookings',
    );
    console.log(`  ${step}\n    orders: ${rows!.orders}, events delivered: ${acked()}, bookings: ${rows!.bookings}`);
  }

  try {
    console.log(`\nOrder ${good.id}`);
    await app.get(Orders).place(good);
    await showOnceAcked(1, 'saved together with its event, in one transaction, and then booked');
    await app.get(Publisher).publish(orderPlaced, good, { messageId: good.id });
    await showOnceAcked(2, 'its event arrives again, as after a crash, and is not booked twice');

    console.log(`\nOrder ${bad.id}`);
    await app
      .get(Orders)
      .place(bad)
      .catch(() => showOnceAcked(2, 'refused by the database, so its event is rolled back with it'));
  } finally {
    await app.close();
  }
}
