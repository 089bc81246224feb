import type { Table } from '../../core/transport/wire.js';
import { skip, skipValue } from './frame-layout.js';

const [LONG, SPEC_LONG, TABLE, LIST] = Buffer.from('lLFA');

/**
 * amqplib rounds a 64-bit header value to a number. This replaces each value that a number cannot hold, at any depth,
 * with the `bigint` in `bytes`, the table as it arrived. It does not recurse, because a table may nest thousands deep.
 */
export function restoreLargeIntegers(headers: Table, bytes: Buffer): void {
  const pending = [{ values: headers, lengthAt: 0, isList: false }];
  for (let container; (container = pending.pop());) {
    const { values, lengthAt, isList } = container;
    const end = skip(bytes, lengthAt, -4);
    for (let start = lengthAt + 4, index = 0, tagAt; start < end; start = skipValue(bytes, tagAt), index++) {
      tagAt = isList ? start : skip(bytes, start, -1);
      const tag = bytes[tagAt];
      if (tag !== LONG && tag !== SPEC_LONG && tag !== TABLE && tag !== LIST) continue;
      const key = isList ? index : bytes.toString('utf8', start + 1, tagAt);
      // A name may repeat in a table, and amqplib keeps only its last value.
      const value = Object.hasOwn(values, key) ? values[key] : undefined;
      if (tag === LONG || tag === SPEC_LONG) {
        if (typeof value !== 'number' || Number.isSafeInteger(value)) continue;
        const exact = bytes.readBigInt64BE(tagAt + 1);
        if (Number(exact) === value) values[key] = exact;
      } else if (typeof value === 'object' && value !== null && !Buffer.isBuffer(value)) {
        // amqplib wraps a table that has a field named "!".
        const inner = ((value as Table)['!'] === 'table' ? (value as Table)['value'] : value) as Table;
        pending.push({ values: inner, lengthAt: tagAt + 1, isList: tag === LIST });
      }
    }
  }
}
