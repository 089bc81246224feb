import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { Child, cleanUp, ROOT } from '../support/index.js';

/** Prisma's client has types only once it is generated. Git and the linters ignore a folder of this name. */
const GENERATED = join(ROOT, 'test/types/dist');
cleanUp(() => rmSync(GENERATED, { recursive: true, force: true }));

// tsc reports an @ts-expect-error under which nothing is wrong, so one clean run proves both directions.
test('right uses compile, and each wrong one does not', async () => {
  const env = { PRISMA_OUTPUT: join(GENERATED, 'prisma'), CHECKPOINT_DISABLE: '1' };
  const generate = [join(ROOT, 'node_modules/prisma/build/index.js'), 'generate'];
  const prisma = new Child(process.execPath, generate, env, join(ROOT, 'test/transactions/prisma'));
  expect([(await prisma.exit(60_000)).code, prisma.output]).toEqual([0, expect.any(String)]);

  const tsc = new Child(process.execPath, ['node_modules/typescript/bin/tsc', '-p', 'test/types']);
  expect([(await tsc.exit(170_000)).code, tsc.output]).toEqual([0, '']);
}, 240_000);
