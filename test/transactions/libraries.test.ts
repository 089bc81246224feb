import { beforeAll, describe } from '@jest/globals';
import { behindPgBouncer } from '../support/postgres.js';
import { conformance } from './conformance.js';
import { type Client, LIBRARIES, type Library, withPg, withPGlite } from './libraries.js';
import { serverConformance, type Target } from './server-conformance.js';
import { bookingsDatabase } from './support.js';

function onServer(library: Library, route = async (url: string) => url): void {
  let target: Target;
  beforeAll(async () => {
    const directUrl = await bookingsDatabase();
    const url = await route(directUrl);
    target = { client: await library(url), url, directUrl };
  });
  conformance(() => target.client);
  serverConformance(library, () => target);
}

describe.each(LIBRARIES)('%s', (_, library) => onServer(library));

describe('pg behind PgBouncer', () => onServer(withPg, behindPgBouncer));

describe('PGlite', () => {
  let client: Client;
  beforeAll(async () => void (client = await withPGlite()));
  conformance(() => client);
});
