import type { Table } from '../../core/transport/wire.js';
import type { Output } from './output.js';

const scratch = Buffer.alloc(8);

/**
 * Writes a header value behind its type tag, or throws if AMQP cannot hold it. Typed clients cast what they get, so a
 * whole number is an int, or a long if it needs more bits. amqplib would send a small one as a byte or a short.
 */
export function writeValue(out: Output, value: unknown): void {
  if (typeof value === 'string') {
    writeTag(out, 'S');
    out.text(4, value);
  } else if (typeof value === 'number') {
    if (value === (value | 0)) writeInteger(out, 'I', 4, value);
    else if (Number.isSafeInteger(value)) {
      writeTag(out, 'l');
      out.long(value);
    } else writeTyped(out, Number.isInteger(value) && Math.abs(value) < 2 ** 63 ? 'long' : 'double', value);
  } else if (typeof value === 'boolean') writeInteger(out, 't', 1, +value);
  else if (typeof value === 'bigint') writeTyped(out, 'long', value);
  else if (value === null) writeTag(out, 'V');
  else if (typeof value !== 'object') throw new TypeError(`a header cannot hold a value of type ${typeof value}.`);
  else if (Buffer.isBuffer(value)) {
    writeInteger(out, 'x', 4, value.length);
    out.copy(value);
  } else if (Array.isArray(value)) {
    const start = openContainer(out, 'A');
    for (const item of value) writeValue(out, item);
    closeContainer(out, start);
  } else if (Object.hasOwn(value, '!')) writeTyped(out, (value as Table)['!'], (value as Table)['value']);
  else writeTable(out, value as Table);
}

/** Writes what `{ '!': type, value }` stands for. */
function writeTyped(out: Output, type: unknown, value: unknown): void {
  switch (type) {
    case 'byte':
      return writeInteger(out, 'b', 1, value as number);
    case 'short':
      return writeInteger(out, 's', 2, value as number);
    case 'int':
      return writeInteger(out, 'I', 4, value as number);
    case 'long':
      return writeScratch(out, 'l', scratch.writeBigInt64BE(BigInt(value as number)));
    case 'timestamp':
      // The largest timestamp arrives rounded up to 2^64.
      return writeScratch(
        out,
        'T',
        scratch.writeBigUInt64BE(value === 2 ** 64 ? 2n ** 64n - 1n : BigInt(value as number)),
      );
    case 'float':
      return writeScratch(out, 'f', scratch.writeFloatBE(value as number));
    case 'double':
      return writeScratch(out, 'd', scratch.writeDoubleBE(value as number));
    case 'decimal': {
      const { places, digits } = value as { places: number; digits: number };
      writeInteger(out, 'D', 1, places);
      return out.integer(4, digits);
    }
    case 'table':
      return writeTable(out, value as Table);
    default:
      throw new TypeError(`a header cannot hold a value of type ${String(type)}.`);
  }
}

function writeTable(out: Output, table: Table): void {
  const start = openContainer(out, 'F');
  for (const [name, value] of Object.entries(table)) {
    if (value === undefined) continue;
    out.text(1, name);
    writeValue(out, value);
  }
  closeContainer(out, start);
}

function writeTag(out: Output, tag: string): void {
  out.integer(1, tag.charCodeAt(0));
}

function writeInteger(out: Output, tag: string, size: number, value: number): void {
  writeTag(out, tag);
  out.integer(size, value);
}

function writeScratch(out: Output, tag: string, size: number): void {
  writeTag(out, tag);
  out.copy(scratch.subarray(0, size));
}

function openContainer(out: Output, tag: string): number {
  writeInteger(out, tag, 4, 0);
  return out.position;
}

function closeContainer(out: Output, start: number): void {
  out.patch(start - 4, 4, out.position - start);
}
