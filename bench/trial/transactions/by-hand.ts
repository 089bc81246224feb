// BEGIN, inbox row, update, outbox row, COMMIT, and a relay that polls.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { connectBare } from './bare.js';
import { BOOK, type StartService } from './trial.js';

const RELAY_ROWS = 1000;
const POLL_INTERVAL = 10;

const TABLES = `CREATE TABLE inbox (id uuid PRIMARY KEY, received_at timestamptz NOT NULL DEFAULT now());
  CREATE TABLE outbox (id bigserial PRIMARY KEY, message_id uuid NOT NULL, body text NOT NULL)`;
const CLAIM = 'INSERT INTO inbox (id) VALUES ($1) ON CONFLICT DO NOTHING';
const STORE = 'INSERT INTO outbox (message_id, body) VALUES ($1, $2)';
const TAKE = `WITH taken AS (
  DELETE FROM outbox WHERE id = ANY (ARRAY(SELECT id FROM outbox ORDER BY id LIMIT ${RELAY_ROWS} FOR UPDATE SKIP LOCKED))
  RETURNING *
) SELECT message_id, body FROM taken ORDER BY id`;

export const start: StartService = async (trial, committing) => {
  const { pool, transaction, inTurn, send, serve } = await connectBare(trial);
  await pool.query(TABLES);

  async function relay(): Promise<never> {
    for (;;) {
      const sent = await transaction(async (client) => {
        const { rows } = await client.query(TAKE);
        return Promise.all(rows.map((row) => send(row.body, row.message_id)));
      });
      if (sent.length < RELAY_ROWS) await sleep(POLL_INTERVAL);
    }
  }
  void relay();

  return serve((order, messageId) =>
    inTurn(() =>
      transaction(async (client) => {
        if ((await client.query(CLAIM, [messageId])).rowCount === 0) return;
        await client.query(BOOK, [order.id]);
        await client.query(STORE, [randomUUID(), JSON.stringify(order)]);
        committing(order.id);
      }),
    ),
  );
};
