// What the publisher and the worker processes of the order run have in common.
import { openJournal } from './ledger.js';
import type { Briefing } from './pipeline.js';
import { readBriefing } from './process.js';

export { startApp } from './process.js';

export const briefing = readBriefing<Briefing>();
export const record = openJournal(briefing.journal);
