// Runs both services. One takes a transfer at a time and the other takes batches, so that faults meet both kinds.
import { randomUUID } from 'node:crypto';
import { startApp } from '../process.js';
import { Injectable } from '@nestjs/common';
import { Bind, Consumer, type Delivery, Publish, Tx, type WarrenMiddleware } from 'nestjs-warren';
import { fromPg } from 'nestjs-warren/postgres';
import type { PoolClient } from 'pg';
import { BANK, CREDIT, DEBIT, DEBITED, REQUESTED, type Transfer } from './bank.js';
import { briefing, pool } from './member.js';
import { Tallies } from './tallies.js';

/** One transfer in this many fails its first attempt after it has booked, so only a rollback keeps the books right. */
const FLAKY_EVERY = 200;

const BOOK_DEBIT =
  'WITH booked AS (INSERT INTO debits VALUES ($1)) UPDATE accounts SET balance = balance - $3 WHERE id = $2';
/** In the order of their ids, so that two batches cannot deadlock. */
const LOCK_ACCOUNTS = 'SELECT FROM accounts WHERE id = ANY ($1) ORDER BY id FOR UPDATE';
const BOOK_CREDITS = `WITH batch AS (SELECT * FROM json_to_recordset($1) AS transfer (id int, "to" int, amount int)),
  booked AS (INSERT INTO credits SELECT id FROM batch)
  UPDATE accounts SET balance = balance + total FROM (SELECT "to", sum(amount) AS total FROM batch GROUP BY 1) AS sums
  WHERE id = "to" AND id = ANY ($2)`;

const OPTIONS = {
  transactional: true,
  retry: ['200ms', '500ms', '1s'],
  // With a new key for each delivery, the inbox recognises nothing.
  ...(briefing.noInbox && { idempotencyKey: () => randomUUID() }),
} as const;

const tallies = new Tallies(briefing.tallies);
const handled = new WeakSet<Delivery>();

const counting: WarrenMiddleware = {
  async consume(delivery, next) {
    tallies.add('delivered');
    const result = await next();
    if (!handled.has(delivery)) tallies.add('duplicates');
    return result;
  },
};

@Injectable()
class Services {
  @Consumer(DEBIT, { ...OPTIONS, concurrency: 16 })
  @Bind(BANK, REQUESTED)
  @Publish(BANK, DEBITED)
  async debit(transfer: Transfer, delivery: Delivery, @Tx() tx: PoolClient): Promise<Transfer> {
    const { id, from, amount } = transfer;
    handled.add(delivery);
    tallies.add('debiting');
    await tx.query(BOOK_DEBIT, [id, from, amount]);
    if (id % FLAKY_EVERY === 1 && delivery.attempt === 1) throw new Error(`Transfer ${id} fails.`);
    return transfer;
  }

  @Consumer(CREDIT, { ...OPTIONS, concurrency: 2, batch: { size: 50, wait: 50 } })
  @Bind(BANK, DEBITED)
  async credit(transfers: Transfer[], deliveries: Delivery[], @Tx() tx: PoolClient): Promise<void> {
    for (const delivery of deliveries) handled.add(delivery);
    tallies.add('crediting', transfers.length);
    const accounts = transfers.map(({ to }) => to);
    await tx.query(LOCK_ACCOUNTS, [accounts]);
    await tx.query(BOOK_CREDITS, [JSON.stringify(transfers), accounts]);
  }
}

(await startApp([Services], { database: fromPg(pool), middleware: [counting] })).enableShutdownHooks();
process.send!('ready');
