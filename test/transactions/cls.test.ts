import { expect, test } from '@jest/globals';
import { peer, spawnTs, track, unique, until } from '../support/index.js';
import { sql } from '../support/postgres.js';
import { bookingsDatabase, drain, sink } from './support.js';

test.each(['TypeORM', 'Prisma', 'Drizzle'])(
  "with %s, repositories of @nestjs-cls/transactional join the handler's transaction, and publishes join theirs",
  async (library) => {
    const [url, queue, out] = [await bookingsDatabase(), unique('payments'), await sink()];
    track(`${queue}.retry`, `${queue}.retry.10`);
    const child = spawnTs('test/transactions/cls.child.ts', [library, url, queue, out]);
    await until(
      async () => (await peer.depth(out)) >= 3,
      () => `three messages, after:\n${child.output}`,
      50_000,
    );
    child.kill('SIGKILL');

    // Each message fails once. Only what it wrote with RequiresNew is left of that attempt.
    const kept = ['apart 1', 'apart 2', 'plain 2', 'required 2'];
    const rows = await sql<{ id: string }>(url, 'SELECT id FROM bookings');
    expect(rows.map(({ id }) => id).sort()).toEqual(['a', 'b'].flatMap((id) => kept.map((one) => `${id} ${one}`)));
    expect((await drain(out)).sort()).toEqual(['a 2', 'b 2', 'outside']);
  },
);
