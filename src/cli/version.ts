import { createRequire } from 'node:module';

/** This package's version. */
export const { version } = createRequire(import.meta.url)('nestjs-warren/package.json') as { version: string };
