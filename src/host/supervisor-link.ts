import { Worker as Thread } from 'node:worker_threads';
import { ignore } from '../core/util/async.js';
import { messageOf } from '../core/util/text.js';
import type { WorkerStatusRegistry } from './worker-status-registry.js';
import { onScriptEnd } from './launcher.js';
import { say } from './log.js';
import { type Envelope, HOOK_GRACE, KILL_GRACE, type SupervisorLink } from './protocol.js';
import { outliveReaders } from './signals.js';

/** Runs beside the app, since a handler that blocks the event loop would never notice that the supervisor is gone. */
const WATCHDOG = `
  const { parentPort, workerData } = process.getBuiltinModule('node:worker_threads');
  let { supervisor, limit } = workerData;
  parentPort.on('message', (latest) => (limit = latest));
  setInterval(() => {
    if (process.ppid !== supervisor) setTimeout(() => process.kill(process.pid, 'SIGKILL'), limit);
  }, 500);
`;

/** For a worker that is the only process. */
export function ownProcess(statuses: WorkerStatusRegistry): SupervisorLink {
  return {
    // There is nothing to restart it, and left to its default a hang-up would end it without a drain.
    signals: ['SIGTERM', 'SIGINT', 'SIGHUP'],
    onStop: onScriptEnd,
    report: async (report) => statuses.post(process.pid, report),
    fail: async ({ message }) => say('error', `The worker could not start. ${message}`),
  };
}

/** For a worker that a supervisor started. Once that is gone, the worker drains and ends. */
export function supervisorAt(supervisor: number): SupervisorLink {
  const workerData = { supervisor, limit: HOOK_GRACE + KILL_GRACE };
  const watchdog = new Thread(WATCHDOG, { eval: true, workerData, execArgv: [], env: {} });
  watchdog.unref();
  // A send fails only when the supervisor is gone, which `disconnect` reports.
  const send = (envelope: Envelope): Promise<void> => new Promise((sent) => process.send!(envelope, () => sent()));

  // A hang-up that reaches the whole process group is the supervisor's to act on.
  process.on('SIGHUP', ignore);
  process.on('uncaughtExceptionMonitor', (error) => {
    void send({ warren: 'failure', failure: { message: messageOf(error), atStart: false } });
  });
  return {
    signals: ['SIGTERM', 'SIGINT'],
    onStop(stop) {
      const leave = (why: string): void => {
        outliveReaders();
        stop(why);
      };
      const orphaned = (): void => leave('The supervisor is gone');
      process.on('message', (envelope: Envelope | null) => envelope?.warren === 'stop' && leave('Told to stop'));
      process.on('disconnect', orphaned);
      if (!process.connected) orphaned();
    },
    report(report) {
      watchdog.postMessage(report.stopLimit + KILL_GRACE);
      return send({ warren: 'report', report });
    },
    fail: (failure) => send({ warren: 'failure', failure }),
  };
}
