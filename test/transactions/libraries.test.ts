import { beforeAll, describe } from '@jest/globals';
import { conformance } from './conformance.js';
import { type Client, LIBRARIES, withPGlite } from './libraries.js';
import { onServer } from './on-server.js';

describe.each(LIBRARIES)('%s', (_, library) => onServer(library));

describe('PGlite', () => {
  let client: Client;
  beforeAll(async () => void (client = await withPGlite()));
  conformance(() => client);
});
