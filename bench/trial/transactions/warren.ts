import { moduleOf, QUIET } from '../nest-app.js';
import { Injectable } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { PoolClient } from 'pg';
import { Bind, Consumer, Consumers, direct, Publish, Publisher, Tx, WarrenModule } from '../../../dist/esm/index.js';
import { EXCHANGE, type Order, ordersOf, OUTPUT, routesOf } from '../trial.js';
import { ADAPTERS } from './adapters.js';
import { BOOK_ALL, CONCURRENCY, type StartService } from './trial.js';

const orders = direct(EXCHANGE);

/** Copies the outbox's only row, which Warren wrote for order 0, with another order id and message id for each copy. */
const MULTIPLY = `INSERT INTO warren.outbox (outbox, account, envelope, body)
  SELECT outbox, account, replace(envelope, $2, gen_random_uuid()::text),
    convert_to(replace(convert_from(body, 'UTF8'), '"id":0', '"id":' || n), 'UTF8')
  FROM (SELECT * FROM warren.outbox LIMIT 1) AS first, generate_series(1, $1::int - 1) AS n`;
const FIRST_ID = 'the-first-message';

/** Every option is the default, but for `concurrency` and `batch`. */
export const start: StartService = async (trial, committing) => {
  const { database, query, book, pool } = await ADAPTERS[trial.adapter ?? 'pg'](trial.databaseUrl);
  const { queue, key } = routesOf(trial)[0]!;
  const options = { transactional: true, concurrency: CONCURRENCY };
  const orderOf = ordersOf(trial);

  @Injectable()
  class OneByOne {
    @Consumer(queue, options)
    @Bind(orders, key)
    @Publish(orders, OUTPUT)
    async handle(order: Order, @Tx() transaction: unknown): Promise<Order> {
      await book(transaction as never, order.id);
      committing(order.id);
      return order;
    }
  }

  @Injectable()
  class InBatches {
    constructor(private readonly publisher: Publisher) {}

    @Consumer(queue, { ...options, batch: { size: trial.batch ?? 100, wait: 50 } })
    @Bind(orders, key)
    async handle(all: Order[], @Tx() client: PoolClient): Promise<void> {
      await client.query(BOOK_ALL, [all.map(({ id }) => id)]);
      await this.publisher.publishAll(all.map((payload) => ({ exchange: orders, routingKey: OUTPUT, payload })));
    }
  }

  const imports = [WarrenModule.forRoot({ url: trial.url, database })];
  const providers = [trial.batch ? InBatches : OneByOne];
  const app = await NestFactory.createApplicationContext(moduleOf({ imports, providers }), QUIET);
  const [publisher, consumers] = [app.get(Publisher), app.get(Consumers)];

  /** Begins a transaction and does `work` in it. Gives the function that commits. */
  async function begin(work: (client: PoolClient) => Promise<void>): Promise<() => Promise<void>> {
    const client = await pool!.connect();
    await client.query('BEGIN');
    await work(client);
    return () => client.query('COMMIT').then(() => client.release());
  }

  function* results(count: number): Iterable<{ exchange: typeof orders; routingKey: string; payload: Order }> {
    for (let id = 0; id < count; id++) yield { exchange: orders, routingKey: OUTPUT, payload: orderOf(id) };
  }

  return {
    query,
    pause: async () => consumers.pause(queue),
    resume: async () => consumers.resume(queue),
    async commit(id) {
      const commit = await begin(async (transaction) => {
        await book(transaction as never, id);
        await publisher.publish(orders, OUTPUT, orderOf(id), { transaction });
      });
      committing(id);
      await commit();
    },
    async stock(count) {
      if (trial.publishAll) return () => publisher.publishAll(results(count));
      return begin(async (transaction) => {
        await publisher.publish(orders, OUTPUT, orderOf(0), { transaction, messageId: FIRST_ID });
        await transaction.query(MULTIPLY, [count, FIRST_ID]);
        await transaction.query('CHECKPOINT');
      });
    },
    close: () => app.close(),
  };
};
