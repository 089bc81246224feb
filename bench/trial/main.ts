// The measured process. It loads one library, and then does as the driver says.
import { once } from 'node:events';
import { Session } from './session.js';
import type { Start, Trial } from './trial.js';

const [trial] = (await once(process, 'message')) as [Trial];
if (trial.build) process.env.WARREN_BUILD = trial.build;
const countSpans = trial.tracing ? (await import('./tracing.js')).registerTracing() : undefined;
const load = async (): Promise<Start> => (await import(`./contenders/${trial.library}.js`)).start;
// Loading the library is a part of starting up. Loading Nest is not.
await (trial.workload === 'start-up' ? Promise.all([import('@nestjs/core'), import('./nest-app.js')]) : load());
const session = new Session(trial, async (...args) => (await load())(...args), countSpans);

// A failure ends the process, and the driver reports what it printed.
process.on('message', async (method: keyof Session) => process.send!({ result: await session[method]() }));
process.on('disconnect', () => process.exit());
process.send!({});
