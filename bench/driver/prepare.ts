import { execFileSync } from 'node:child_process';
import { existsSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';

export const BENCH = join(import.meta.dirname, '..');
export const ROOT = join(BENCH, '..');

/** Installs the peers, unless they are as new as the lock file. */
export function installPeers(): void {
  const changed = (file: string): number => statSync(join(BENCH, file), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  if (changed('node_modules/.package-lock.json') >= changed('package-lock.json')) return;
  console.log('Installing the peers…');
  execFileSync('npm', ['ci', '--ignore-scripts', '--no-audit', '--no-fund'], { cwd: BENCH, stdio: 'inherit' });
}

/** Generates the client for bench/prisma, unless it exists. */
export function generatePrismaClient(): void {
  if (existsSync(join(BENCH, 'dist/prisma/index.js'))) return;
  execFileSync(process.execPath, [join(ROOT, 'node_modules/prisma/build/index.js'), 'generate'], {
    cwd: join(BENCH, 'prisma'),
    // This turns off Prisma's usage reports.
    env: { ...process.env, CHECKPOINT_DISABLE: '1' },
    stdio: 'pipe',
  });
}

/** Compiles Warren as it is published, and the measured processes against that. */
export function build(): void {
  const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');
  console.log('Building…');
  for (const args of [['scripts/build.js'], [tsc, '-p', 'bench/tsconfig.json', '--noCheck']])
    execFileSync(process.execPath, args, { cwd: ROOT, stdio: 'inherit' });
}
