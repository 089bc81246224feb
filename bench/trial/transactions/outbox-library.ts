// pg-transactional-outbox with its polling listeners. The consumer stores each message in the inbox, the inbox's
// listener books it and stores the result in the outbox, and the outbox's listener publishes that.
import { randomUUID } from 'node:crypto';
import {
  DatabaseSetup,
  type GeneralMessageHandler,
  getDisabledLogger,
  initializeMessageStorage,
  initializePollingMessageListener,
  type MessageStorage,
  type OutboxOrInbox,
  type TransactionalMessage,
} from 'pg-transactional-outbox';
import type { Order } from '../trial.js';
import { connectBare } from './bare.js';
import { BOOK, POOL_SIZE, type StartService } from './trial.js';

const TUNING = { nextMessagesBatchSize: 64, nextMessagesPollingIntervalInMs: 5, nextMessagesLockInMs: 1000 };
/** Each of the two listeners polls on a connection of its own. */
const LISTENERS = 2;

/** As `sequential`, the library's default, it would handle one message at a time. */
function messageOf(id: string, payload: Order): TransactionalMessage {
  const kind = { aggregateType: 'order', messageType: 'order', concurrency: 'parallel' } as const;
  return { ...kind, id, aggregateId: String(payload.id), payload };
}

export const start: StartService = async (trial, committing) => {
  const { pool, inTurn, send, serve } = await connectBare(trial, POOL_SIZE - LISTENERS);
  const logger = getDisabledLogger();

  async function listen(table: OutboxOrInbox, handle: GeneralMessageHandler['handle']): Promise<MessageStorage> {
    const names = { outboxOrInbox: table, schema: 'public', table, nextMessagesName: `next_${table}_messages` };
    const { dropAndCreateTable, createPollingFunction, setupPollingIndexes } = DatabaseSetup;
    for (const statements of [dropAndCreateTable, createPollingFunction, setupPollingIndexes])
      await pool.query(statements({ ...names, database: '', listenerRole: '' }));
    const config = {
      outboxOrInbox: table,
      dbListenerConfig: { connectionString: trial.databaseUrl, max: 1 },
      settings: {
        dbSchema: names.schema,
        dbTable: table,
        nextMessagesFunctionName: names.nextMessagesName,
        enableMaxAttemptsProtection: table === 'inbox',
        enablePoisonousMessageProtection: table === 'inbox',
        ...(trial.tuned && TUNING),
      },
    };
    initializePollingMessageListener(config, { handle }, logger, {
      messageProcessingDbClientStrategy: { getClient: () => pool.connect(), shutdown: async () => {} },
      // By default the library takes its first messages one at a time, which would outlast a short warm-up.
      ...(trial.tuned && { batchSizeStrategy: async () => TUNING.nextMessagesBatchSize }),
    });
    return initializeMessageStorage(config, logger);
  }

  const toOutbox = await listen('outbox', ({ id, payload }) => send(JSON.stringify(payload), id));
  const toInbox = await listen('inbox', async ({ payload }, client) => {
    const order = payload as Order;
    await client.query(BOOK, [order.id]);
    await toOutbox(messageOf(randomUUID(), order), client);
    committing(order.id);
  });
  return serve((order, messageId) => inTurn(() => toInbox(messageOf(messageId, order), pool)));
};
