import { startRelay } from '../../scripts/broker/index.js';
import type { Sample, Trial } from '../trial/trial.js';
import { reportProfile } from './profile.js';
import { Stage } from './stage.js';
import { Subject } from './subject.js';
import { WORKLOADS } from './workloads.js';

/** Milliseconds that a trial may take beyond ten times its length. */
const PATIENCE = 90_000;

/** A trial, and a file name for its profile. Its `url` is the broker's. */
export type Entry = { trial: Trial; label: string };

/**
 * Runs each entry once, in order. All the processes start first, so none does while another is measured.
 * A trial that fails gives its error, and the others go on.
 */
export async function runRound(entries: Entry[]): Promise<(Sample | Error)[]> {
  const { processes = 1, sideBySide } = WORKLOADS[entries[0]!.trial.workload];
  const together = barrier(entries.length);
  const starters = await Promise.all(entries.map((entry) => load(entry, processes, together)));
  if (sideBySide) return Promise.all(starters.map((start) => start()));
  const results = [];
  for (const start of starters) results.push(await start());
  return results;
}

async function load(
  { trial, label }: Entry,
  processes: number,
  together: () => Promise<void>,
): Promise<() => Promise<Sample | Error>> {
  // The relay runs in this process, which does nothing else while another is measured.
  const relay = await startRelay(trial.url);
  relay.delay((trial.delay ?? 0) / 2);
  const url = trial.delay || trial.workload === 'reconnect' ? relay.url : trial.url;
  const subjects = Array.from({ length: processes }, () => new Subject({ ...trial, url }));
  await Promise.allSettled(subjects.map(({ loaded }) => loaded));

  const measure = async (stage: Stage): Promise<Sample> => {
    const { run, backlog } = WORKLOADS[trial.workload];
    const { sample, left = 0 } = await run({ trial, stage, subjects, relay, together });
    const accounts = await Promise.all(subjects.map((subject) => subject.call('close')));
    if (backlog) expectEachOnce(trial.count, accounts);
    await stage.expectLeft(left);
    if (accounts[0]?.profile) reportProfile(label, accounts[0].profile);
    return sample;
  };

  return async () => {
    const stage = await Stage.set(trial.url, trial);
    const limit = PATIENCE + trial.seconds * 10_000;
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<Error>(
      (resolve) => (timer = setTimeout(resolve, limit, new Error(`Not finished after ${limit} ms.`))),
    );
    const result = await Promise.race([measure(stage).catch((error: Error) => error), late]);
    clearTimeout(timer);
    await Promise.all(subjects.map((subject) => subject.end()));
    relay.dispose();
    await stage.clear();
    return result;
  };
}

function expectEachOnce(count: number, accounts: { handled: Uint8Array }[]): void {
  for (let id = 0; id < count; id++) {
    const times = accounts.reduce((sum, { handled }) => sum + handled[id]!, 0);
    if (times !== 1) throw new Error(`Message ${id} of ${count} was handled ${times} times.`);
  }
}

function barrier(parties: number): () => Promise<void> {
  let open: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return () => {
    if (--parties === 0) open();
    return opened;
  };
}
