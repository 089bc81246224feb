// The layout of the three frames that make up a message in AMQP 0-9-1.
import type { MessageProperties } from '../../core/transport/wire.js';

/** The first byte of a frame. */
export const FrameType = { method: 1, header: 2, body: 3 } as const;
/** The last byte of every frame. */
export const FRAME_END = 0xce;
/** Type, channel and size come before a frame's payload. */
export const PAYLOAD_AT = 7;
/** Class, weight and body size come before a header frame's flags. */
export const FLAGS_AT = PAYLOAD_AT + 12;

export const BASIC_CLASS = 60;
export const BASIC_PUBLISH = (BASIC_CLASS << 16) + 40;
export const BASIC_DELIVER = (BASIC_CLASS << 16) + 60;

/** The properties in the order of their flags. A negative size is that of a length prefix. */
export const PROPERTIES = Object.entries({
  contentType: -1,
  contentEncoding: -1,
  headers: -4,
  deliveryMode: 1,
  priority: 1,
  correlationId: -1,
  replyTo: -1,
  expiration: -1,
  messageId: -1,
  timestamp: 8,
  type: -1,
  userId: -1,
  appId: -1,
}).map(([name, size], index) => ({ name: name as keyof MessageProperties, size, flag: 0x8000 >> index }));

/** The sizes of header values by type tag. All others have a length prefix of four bytes. */
const VALUE_SIZES: Record<string, number> = {
  V: 0,
  t: 1,
  b: 1,
  B: 1,
  s: 2,
  u: 2,
  I: 4,
  i: 4,
  f: 4,
  D: 5,
  l: 8,
  L: 8,
  d: 8,
  T: 8,
};

/** Where a field of `size` that begins at `offset` ends. */
export function skip(bytes: Buffer, offset: number, size: number): number {
  return size >= 0
    ? offset + size
    : size === -1
      ? offset + 1 + bytes[offset]!
      : offset + 4 + bytes.readUInt32BE(offset);
}

/** Where the header value whose type tag is at `offset` ends. */
export function skipValue(bytes: Buffer, offset: number): number {
  return skip(bytes, offset + 1, VALUE_SIZES[String.fromCharCode(bytes[offset]!)] ?? -4);
}

/** Where the frame at `start` ends, or 0 unless it is complete and of this type. */
export function endOfFrame(bytes: Buffer, start: number, type: number): number {
  if (start + PAYLOAD_AT > bytes.length || bytes[start] !== type) return 0;
  const end = start + PAYLOAD_AT + bytes.readUInt32BE(start + 3) + 1;
  return end <= bytes.length && bytes[end - 1] === FRAME_END ? end : 0;
}
