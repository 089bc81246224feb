// What the contenders without Warren share: amqplib, tuned, and a pool of pg.
import { connect, type ConsumeMessage } from 'amqplib';
import pg from 'pg';
import { EXCHANGE, type Order, OUTPUT } from '../trial.js';
import { CONCURRENCY, POOL_SIZE, type Service, type TransactionTrial } from './trial.js';

/** Wide enough that no transaction waits for a delivery. */
const PREFETCH = 256;

/** The plumbing of a service. */
export interface Bare {
  pool: pg.Pool;
  transaction<T>(work: (client: pg.PoolClient) => Promise<T>): Promise<T>;
  /** Runs `work` when fewer than `CONCURRENCY` others are running. */
  inTurn<T>(work: () => Promise<T>): Promise<T>;
  /** Publishes a persistent result, and resolves on its confirm. */
  send(body: string, messageId: string): Promise<void>;
  /** Consumes, and acks each message after `handle`. */
  serve(handle: (order: Order, messageId: string) => Promise<unknown>): Promise<Service>;
}

export async function connectBare(trial: TransactionTrial, max = POOL_SIZE): Promise<Bare> {
  const pool = new pg.Pool({ connectionString: trial.databaseUrl, max });
  const [consuming, publishing] = await Promise.all([
    connect(trial.url, { noDelay: true }),
    connect(trial.url, { noDelay: true }),
  ]);
  const [channel, confirming] = [await consuming.createChannel(), await publishing.createConfirmChannel()];
  await channel.prefetch(PREFETCH);
  const waiting: (() => void)[] = [];
  let free = CONCURRENCY;

  return {
    pool,
    async transaction(work) {
      const client = await pool.connect();
      await client.query('BEGIN');
      const result = await work(client);
      await client.query('COMMIT');
      client.release();
      return result;
    },
    async inTurn(work) {
      if (free-- <= 0) await new Promise<void>((resolve) => waiting.push(resolve));
      const result = await work();
      free++;
      waiting.shift()?.();
      return result;
    },
    send: (body, messageId) =>
      new Promise((resolve, reject) => {
        const options = { persistent: true, contentType: 'application/json', messageId };
        confirming.publish(EXCHANGE, OUTPUT, Buffer.from(body), options, (error) =>
          error ? reject(error) : resolve(),
        );
      }),
    async serve(handle) {
      const onMessage = async (message: ConsumeMessage): Promise<void> => {
        await handle(JSON.parse(message.content.toString()), message.properties.messageId);
        channel.ack(message);
      };
      const consume = (): Promise<{ consumerTag: string }> =>
        channel.consume(trial.queue, (message) => onMessage(message!));
      let consumer = await consume();
      return {
        query: async (statement) => (await pool.query(statement)).rows,
        pause: () => channel.cancel(consumer.consumerTag),
        resume: async () => (consumer = await consume()),
        close: () => channel.close().then(() => consuming.close()),
      };
    },
  };
}
