// What the publisher and the worker processes of the money run have in common.
import pg from 'pg';
import { readBriefing } from '../process.js';
import type { MoneyBriefing } from './bank.js';

export const briefing = readBriefing<MoneyBriefing>();
export const pool = new pg.Pool({ connectionString: briefing.databaseUrl, max: 24 });
