import { setTimeout as sleep } from 'node:timers/promises';
import type { Relay } from '../../broker/index.js';
import type { PostgresServer } from '../../postgres/index.js';
import {
  cutAllLinks,
  cutLinks,
  deploy,
  type Fault,
  killNode,
  killWorker,
  type Kind,
  schedule,
  type Stage,
} from '../faults.js';
import { PUBLISHERS, WORKERS } from '../fleet.js';

/** The order run's stage, with a database behind a relay of its own. */
export interface MoneyStage extends Stage {
  readonly postgres: PostgresServer;
  readonly databaseRelay: Relay;
  /** Takes the server's log, which each start empties. */
  keepLog(text: string): void;
}

/** Draws the faults of a run. Every run has each kind, and kills each node. */
export function drawMoneyFaults(seed: number): Fault<MoneyStage>[] {
  return schedule<MoneyStage>(seed, (below) => [
    ...[0, 1, 2].map((node) => killNode(node, below(1000))),
    ...[0, 1, 2].map((node) => cutLinks(node, below(500))),
    ...[0, 1, 2].map(() => killWorker(below(WORKERS))),
    ...[0, 1].map(() => killPostgres(below(1000))),
    ...[0, 1].map(() => cutDatabaseLinks(20 + below(300))),
    killPublisher(below(PUBLISHERS)),
    deploy(),
    cutAllLinks(),
  ]);
}

function killPostgres(downtime: number): Kind<MoneyStage> {
  return {
    title: 'SIGKILL PostgreSQL',
    async strikeAndRepair({ postgres, keepLog }) {
      await postgres.kill();
      keepLog(postgres.log);
      await sleep(downtime);
      await postgres.start();
    },
  };
}

/** Statements still arrive and their answers are lost, so some commits succeed without their client knowing. */
function cutDatabaseLinks(silence: number): Kind<MoneyStage> {
  return {
    title: `Hold back PostgreSQL's answers for ${silence} ms, then cut its links`,
    async strikeAndRepair({ databaseRelay }) {
      databaseRelay.silence('to-client');
      await sleep(silence);
      databaseRelay.cut();
      await databaseRelay.restore();
    },
  };
}

function killPublisher(slot: number): Kind {
  return { title: `SIGKILL publisher ${slot + 1}`, strikeAndRepair: ({ fleet }) => fleet.restartPublisher(slot) };
}
