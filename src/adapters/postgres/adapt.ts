import { ConfigError } from '../../core/errors.js';
import { isRecord } from '../../core/util/rules.js';
import type { Database } from '../../features/transactions/database.js';

const databases = new WeakMap<object, Database>();

/** Whether the value has a method of that name. */
export function hasMethod(value: unknown, name: string): boolean {
  return isRecord(value) && typeof value[name] === 'function';
}

/**
 * The one `Database` of a client, so that the connections of an app can tell that they share it. `expected` says what
 * the adapter needs, for the error if the client does not fit.
 */
export function adapt<T>(client: object, fits: boolean, expected: string, make: () => Database<T>): Database {
  if (!fits)
    throw new ConfigError(
      `${expected}, but got ${isRecord(client) ? `an instance of ${client.constructor?.name}` : typeof client}.`,
    );
  if (!databases.has(client)) databases.set(client, make());
  return databases.get(client)!;
}
