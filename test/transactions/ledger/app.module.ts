// A transactional service for tests that need real processes. It reads DATABASE_URL, QUEUE, OUT and WARREN.
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, Module } from '@nestjs/common';
import { Consumer, Ctx, type Delivery, Payload, Publisher, Tx, WarrenModule, type WarrenOptions } from 'nestjs-warren';
import { fromPg } from 'nestjs-warren/postgres';
import pg from 'pg';

/** What the ledger is to book. */
export interface Entry {
  id: string;
  /** Kills the process before the commit, on the first delivery. */
  die?: boolean;
  /** Milliseconds. */
  takes?: number;
}

export const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL, allowExitOnIdle: true });
pool.on('error', () => {});

@Injectable()
class Ledger {
  constructor(private readonly publisher: Publisher) {}

  @Consumer(process.env.QUEUE!, { transactional: true, concurrency: 4, prefetch: 4 })
  async book(@Payload() { id, die, takes }: Entry, @Tx() tx: pg.PoolClient, @Ctx() { redelivered }: Delivery) {
    await tx.query('INSERT INTO bookings (id) VALUES ($1)', [id]);
    await this.publisher.send(process.env.OUT!, { id, pid: process.pid });
    if (die && !redelivered) process.kill(process.pid, 'SIGKILL');
    if (takes) await sleep(takes);
  }
}

const options = JSON.parse(process.env.WARREN ?? '{}') as WarrenOptions;

@Module({ imports: [WarrenModule.forRoot({ database: fromPg(pool), ...options })], providers: [Ledger] })
export class AppModule {}
