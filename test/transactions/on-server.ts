import { beforeAll } from '@jest/globals';
import { conformance } from './conformance.js';
import type { Library } from './libraries.js';
import { serverConformance, type Target } from './server-conformance.js';
import { bookingsDatabase } from './support.js';

/** Both conformance suites, on a fresh database that the library reaches at the URL which `route` gives. */
export function onServer(library: Library, route = async (url: string) => url): void {
  let target: Target;
  beforeAll(async () => {
    const directUrl = await bookingsDatabase();
    const url = await route(directUrl);
    target = { client: await library(url), url, directUrl };
  });
  conformance(() => target.client);
  serverConformance(library, () => target);
}
