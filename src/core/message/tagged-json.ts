// JSON that also holds bytes and bigints, for messages that Warren stores inside something else. Users keep such
// text in dead letters and in their databases, so its form never changes.
import type { Table } from '../transport/wire.js';

/** Writes a Buffer or a bigint as `{ '!': kind, text }`. */
export function stringifyTagged(value: unknown): string {
  return JSON.stringify(value, tagged);
}

/** Reads what `stringifyTagged` wrote. */
export function parseTagged(json: string): unknown {
  // A reviver makes parsing several times slower.
  return JSON.parse(json, json.includes('"!"') ? untagged : undefined);
}

function tagged(this: Table, key: string, value: unknown): unknown {
  const original = this[key];
  if (Buffer.isBuffer(original)) return { '!': 'base64', text: original.toString('base64') };
  return typeof original === 'bigint' ? { '!': 'bigint', text: String(original) } : value;
}

function untagged(_: string, value: unknown): unknown {
  const { '!': tag, text } = Object(value) as Table;
  if (typeof text !== 'string') return value;
  return tag === 'base64' ? Buffer.from(text, 'base64') : tag === 'bigint' ? BigInt(text) : value;
}
