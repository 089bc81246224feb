import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PrismaPg } from '@prisma/adapter-pg';
import pg, { type PoolConfig } from 'pg';
import { run } from '../../../scripts/broker/programs.js';
import { Scratch } from '../../../scripts/broker/scratch.js';
import { ROOT } from '../../support/child.js';
import { cleanUp } from '../../support/clean-up.js';

/** The part of the generated client that the tests use. */
export interface PrismaClient {
  booking: { create(args: { data: { id: string } }): Promise<unknown> };
  $queryRawUnsafe<T = unknown>(text: string, ...values: unknown[]): Promise<T>;
  $executeRawUnsafe(text: string, ...values: unknown[]): Promise<number>;
  $transaction<T>(work: (transaction: PrismaClient) => Promise<T>, options?: object): Promise<T>;
  $disconnect(): Promise<void>;
}

type Generated = { PrismaClient: new (options: object) => PrismaClient };

let generated: Promise<Generated> | undefined;

async function generate(): Promise<Generated> {
  const scratch = new Scratch(join(tmpdir(), 'prisma-warren-'));
  cleanUp(() => scratch.dispose());
  const output = join(scratch.path, 'client');
  await run(process.execPath, [join(ROOT, 'node_modules/prisma/build/index.js'), 'generate'], {
    cwd: join(ROOT, 'test/transactions/prisma'),
    // CHECKPOINT_DISABLE turns off Prisma's usage reports.
    env: { ...process.env, PRISMA_OUTPUT: output, CHECKPOINT_DISABLE: '1' },
  });
  return createRequire(import.meta.url)(output) as Generated;
}

/**
 * Prisma 6's engine-less client keeps a connection for ever if `COMMIT` or `ROLLBACK` fails on it, with or without
 * Warren. Prisma 7 releases it, and so does this adapter.
 */
class ReleasingAdapter extends PrismaPg {
  override async connect() {
    const adapter = await super.connect();
    const start = adapter.startTransaction.bind(adapter);
    adapter.startTransaction = async (isolation) => {
      const transaction = await start(isolation);
      const execute = transaction.executeRaw.bind(transaction);
      transaction.executeRaw = (query) =>
        execute(query).catch(async (error: unknown) => {
          if (['COMMIT', 'ROLLBACK'].includes(query.sql)) await transaction.rollback();
          throw error;
        });
      return transaction;
    };
    return adapter;
  }
}

/** A client for schema.prisma, which is generated on first use and removed after the file. */
export async function prismaClient(config: PoolConfig): Promise<PrismaClient> {
  const { PrismaClient } = await (generated ??= generate());
  // Prisma listens to a connection only a moment after it has taken it from the pool. An error before that ends the process.
  const pool = new pg.Pool(config).on('connect', (client) => client.on('error', () => {}));
  return new PrismaClient({ adapter: new ReleasingAdapter(pool, { disposeExternalPool: true }) });
}
