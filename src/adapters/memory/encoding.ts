import type { MessageProperties, Table } from '../../core/transport/wire.js';

const LONGEST_SHORT_STRING = 255;
const LARGEST_TABLE = 128 * 1024;

const TEXT_PROPERTIES = [
  'contentType',
  'contentEncoding',
  'correlationId',
  'replyTo',
  'expiration',
  'messageId',
  'type',
  'userId',
  'appId',
] as const;
const NUMBER_PROPERTIES = ['deliveryMode', 'priority', 'timestamp'] as const;

/** Throws unless the value fits an AMQP short string, as names, keys and text properties must. */
export function checkShortString(field: string, value: unknown): void {
  if (typeof value !== 'string' || Buffer.byteLength(value) > LONGEST_SHORT_STRING) {
    throw new TypeError(`'${field}' must be a string of at most ${LONGEST_SHORT_STRING} bytes.`);
  }
}

/** The AMQP type that a number is sent as, by RabbitMQ's name for it, and its size in bytes. */
export function numberType(value: number): readonly [name: string, bytes: number] {
  const fits = (bits: number): boolean => value >= -(2 ** (bits - 1)) && value < 2 ** (bits - 1);
  if (!Number.isInteger(value) || !fits(64)) return ['double', 8];
  if (fits(8)) return ['byte', 1];
  if (fits(16)) return ['short', 2];
  return fits(32) ? ['signedint', 4] : ['long', 8];
}

/** Counts the bytes that a table would take on the wire. */
interface Meter {
  bytes: number;
}

function copyValue(value: unknown, meter: Meter): unknown {
  meter.bytes += 1;
  if (value === null) return null;
  switch (typeof value) {
    case 'string':
      meter.bytes += 4 + Buffer.byteLength(value);
      return value;
    case 'number':
      // RabbitMQ cannot parse these, and would drop the connection.
      if (!Number.isFinite(value)) throw new TypeError(`An AMQP table cannot hold ${value}.`);
      meter.bytes += numberType(value)[1];
      return numberType(value)[0] === 'long' ? asDelivered(BigInt(value)) : value;
    case 'bigint':
      if (BigInt.asIntN(64, value) !== value) throw new RangeError(`An AMQP table cannot hold ${value}.`);
      meter.bytes += 8;
      return asDelivered(value);
    case 'boolean':
      meter.bytes += 1;
      return value;
    case 'object':
      return copyObject(value, meter);
    default:
      throw new TypeError(`An AMQP table cannot hold a value of type ${typeof value}.`);
  }
}

/** A 64-bit integer arrives as a number if a number can hold it. */
function asDelivered(value: bigint): number | bigint {
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

function copyObject(value: object, meter: Meter): unknown {
  if (Buffer.isBuffer(value)) {
    meter.bytes += 4 + value.length;
    return Buffer.from(value);
  }
  if (Array.isArray(value)) {
    meter.bytes += 4;
    return Array.from(value, (item) => copyValue(item, meter));
  }
  const table = value as Table;
  if (!Object.hasOwn(table, '!')) return copyFields(table, meter);
  // `{ '!': type, value }` chooses the wire type. Only what JavaScript cannot otherwise express comes back in that form.
  const type = table['!'];
  if (type === 'table') {
    const fields = copyFields(table.value as Table, meter);
    return Object.hasOwn(fields, '!') ? { '!': type, value: fields } : fields;
  }
  const copy = copyValue(table.value, meter);
  if (type === 'double' || type === 'float') return Number(copy);
  if (type === 'timestamp') return { '!': type, value: Number(copy) };
  return type === 'decimal' ? { '!': type, value: copy } : copy;
}

function copyFields(table: Table, meter: Meter): Table {
  meter.bytes += 4;
  const fields: [string, unknown][] = [];
  for (const [name, value] of Object.entries(table)) {
    if (value === undefined) continue;
    checkShortString('field name', name);
    meter.bytes += 1 + Buffer.byteLength(name);
    fields.push([name, copyValue(value, meter)]);
  }
  return Object.fromEntries(fields);
}

/** A deep copy of what would survive the wire: `undefined` is left out, and a `Date` or a `Map` becomes `{}`. */
export function copyTable(table: Table): Table {
  return copyFields(table, { bytes: 0 });
}

/** Like `copyTable`, for a table that a client sends. Throws if it could not be encoded. */
export function encodeTable(table: Table): Table {
  const meter = { bytes: 0 };
  const copy = copyFields(table, meter);
  if (meter.bytes > LARGEST_TABLE) throw new RangeError(`An AMQP table takes at most ${LARGEST_TABLE} bytes.`);
  return copy;
}

/** A deep copy of the properties that a client sends. Throws if they could not be encoded. */
export function encodeProperties(properties: MessageProperties): MessageProperties {
  const copy: MessageProperties = properties.headers ? { headers: encodeTable(properties.headers) } : {};
  for (const name of TEXT_PROPERTIES) {
    const value = properties[name];
    if (value === undefined) continue;
    checkShortString(name, value);
    copy[name] = value;
  }
  for (const name of NUMBER_PROPERTIES) {
    const value = properties[name];
    if (value === undefined) continue;
    const limit = name === 'timestamp' ? 2 ** 64 : 256;
    if (typeof value !== 'number' || !(value >= 0 && value < limit)) {
      throw new RangeError(`'${name}' must be a number from 0 to below ${limit}.`);
    }
    copy[name] = Math.trunc(value);
  }
  return copy;
}
