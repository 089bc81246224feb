// The same transaction with no inbox or outbox. The wait for the confirm holds up no other transaction.
import { randomUUID } from 'node:crypto';
import { connectBare } from './bare.js';
import { BOOK, type StartService } from './trial.js';

export const start: StartService = async (trial, committing) => {
  const { transaction, inTurn, send, serve } = await connectBare(trial);
  return serve(async (order) => {
    await inTurn(() => transaction((client) => client.query(BOOK, [order.id]).then(() => committing(order.id))));
    await send(JSON.stringify(order), randomUUID());
  });
};
