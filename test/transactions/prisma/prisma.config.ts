import { PrismaPg } from '@prisma/adapter-pg';
import { defineConfig } from 'prisma/config';

// With an adapter, Prisma's CLI uses its WebAssembly engines and downloads no native ones. Generating connects nowhere.
export default defineConfig({
  schema: 'schema.prisma',
  experimental: { adapter: true },
  engine: 'js',
  adapter: async () => new PrismaPg({}),
});
