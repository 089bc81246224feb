// The measured process of a transactional case.
import { once } from 'node:events';
import { TransactionSession } from './session.js';
import type { TransactionTrial } from './trial.js';

type Call = [method: keyof TransactionSession, argument: never];

const [trial] = (await once(process, 'message')) as [TransactionTrial];
const session = new TransactionSession(trial, (await import(`./${trial.service}.js`)).start);

// A failure ends the process, and the driver reports what it printed.
process.on('message', async ([method, argument]: Call) => process.send!({ result: await session[method](argument) }));
process.on('disconnect', () => process.exit());
process.send!({});
