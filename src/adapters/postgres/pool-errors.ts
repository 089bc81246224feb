import { ignore } from '../../core/util/async.js';
import { isRecord } from '../../core/util/rules.js';

interface Emitter {
  on(event: string, listener: (client: Emitter) => void): unknown;
}

const listenedTo = new WeakSet<Emitter>();

/** Whether the value is a `Pool` of the `pg` package. */
export function isPgPool(value: unknown): value is Emitter & { readonly options: { readonly max: number } } {
  return isRecord(value) && typeof value['connect'] === 'function' && 'totalCount' in value;
}

/**
 * `pg` reports a lost connection as an `error` event, which ends the process unless something listens. The query that
 * needs the connection fails too, so the event itself needs no answer. Gives the size of the pool, if it is one of `pg`.
 */
export function surviveOutages(pool: unknown): number | undefined {
  if (!isPgPool(pool)) return undefined;
  if (listen(pool)) pool.on('acquire', listen);
  return pool.options.max;
}

function listen(emitter: Emitter): boolean {
  if (listenedTo.has(emitter)) return false;
  listenedTo.add(emitter);
  emitter.on('error', ignore);
  return true;
}
