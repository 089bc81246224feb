import { types } from 'node:util';
import { PublishRefusedError } from '../errors.js';
import type { Table } from '../transport/wire.js';
import { is, isRecord, isShortString } from '../util/rules.js';
import { outline, show } from '../util/text.js';
import { isPublisherHeader } from './headers.js';

/** The most that a publisher's headers may take. With a failure's record they still fit the 64 KiB that any amqplib client can send on. */
const HEADERS_LIMIT = 40 * 1024;

/** What each explicit type holds. The broker closes the whole connection over a float that is not finite. */
const TYPED_VALUES = new Map<string, (value: unknown) => boolean>([
  ['float', (value) => typeof value === 'number' && Number.isFinite(Math.fround(value))],
  ['double', Number.isFinite],
  ['byte', is.integer(-(2 ** 7), 2 ** 7 - 1).accepts],
  ['short', is.integer(-(2 ** 15), 2 ** 15 - 1).accepts],
  ['int', is.integer(-(2 ** 31), 2 ** 31 - 1).accepts],
  ['long', (value) => Number.isSafeInteger(value) || isLong(value)],
  ['timestamp', is.integer(0, 2 ** 64).accepts],
  ['decimal', is.shape({ places: is.integer(0, 255), digits: is.integer(0, 2 ** 32 - 1) }, 'places', 'digits').accepts],
]);

function isLong(value: unknown): boolean {
  return typeof value === 'bigint' && BigInt.asIntN(64, value) === value;
}

/** Copies a publisher's headers into values that AMQP carries faithfully, and refuses those that it cannot. */
export function toWireHeaders(headers: Table): Table {
  let bytes = 0;
  const spend = (size: number): void => {
    if ((bytes += size) <= HEADERS_LIMIT) return;
    throw new PublishRefusedError(
      'too-large',
      `The headers exceed ${HEADERS_LIMIT} bytes. Move the data into the payload.`,
    );
  };
  const refuse = (name: string, what: string): never => {
    throw new PublishRefusedError(
      'invalid',
      `The header ${show(name)} cannot be sent: ${what}. Use strings, finite numbers, booleans, dates, Buffers, lists and plain objects.`,
    );
  };

  const convertTable = (table: Table, depth: number): Table => {
    const entries = Object.entries(table).filter(
      ([name, value]) => value !== undefined && (depth > 0 || isPublisherHeader(name)),
    );
    for (const entry of entries) {
      if (!isShortString(entry[0])) refuse(entry[0], 'its name is longer than 255 bytes');
      spend(1 + Buffer.byteLength(entry[0]));
      entry[1] = convert(entry[0], entry[1], depth + 1);
    }
    return Object.fromEntries(entries);
  };
  const convert = (name: string, value: unknown, depth: number): unknown => {
    spend(9);
    if (depth > 32) return refuse(name, 'it is circular, or nested more than 32 deep');
    if (typeof value === 'string') return (spend(Buffer.byteLength(value)), value);
    if (value === null || typeof value === 'boolean' || Number.isFinite(value)) return value;
    if (isLong(value)) return { '!': 'long', value };
    if (types.isDate(value) && !Number.isNaN(+value)) return convert(name, value.toISOString(), depth);
    if (types.isUint8Array(value)) return (spend(value.length), Buffer.from(value));
    if (Array.isArray(value)) return value.map((item) => convert(name, item, depth + 1));
    if (Object.prototype.toString.call(value) !== '[object Object]') return refuse(name, `it is ${outline(value)}`);
    return Object.hasOwn(value as Table, '!')
      ? convertTagged(name, value as Table, depth)
      : convertTable(value as Table, depth);
  };
  // `{ '!': type, value }` names an AMQP type, which is also how timestamps and decimals arrive. Any other is data.
  const convertTagged = (name: string, tagged: Table, depth: number): unknown => {
    const { '!': type, value, ...more } = tagged;
    const isPair = typeof type === 'string' && value !== undefined && Object.keys(more).length === 0;
    const fits = isPair ? TYPED_VALUES.get(type) : undefined;
    if (fits) return fits(value) ? { '!': type, value } : refuse(name, `${show(value)} is no ${type as string}`);
    return { '!': 'table', value: convertTable(isPair && type === 'table' && isRecord(value) ? value : tagged, depth) };
  };
  return convertTable(headers, 0);
}
