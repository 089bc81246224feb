import { types } from 'node:util';
import { PublishRefusedError } from '../errors.js';
import { messageOf } from '../util/text.js';
import type { Format } from './format.js';
import { refuseJsonLoss } from './json-loss.js';
import { stringifyJson } from './json.js';

/** A payload as it goes on the wire. */
export interface Encoded {
  readonly body: Buffer;
  readonly contentType: string | undefined;
}

/** The content type of each built-in format. */
export const CONTENT_TYPES = {
  json: 'application/json',
  text: 'text/plain',
  bytes: 'application/octet-stream',
} as const;

/** How RPC sends `undefined`. */
export const NOTHING: Encoded = { body: Buffer.alloc(0), contentType: undefined };

/** Encodes a payload: by `format`, else bytes as they are, a string as text and anything else as JSON. */
export function encode(payload: unknown, format: Format = naturalFormat(payload)): Encoded {
  try {
    if (format === 'json') return { body: Buffer.from(toJson(payload)), contentType: CONTENT_TYPES.json };
    if (format === 'text') return { body: Buffer.from(toText(payload)), contentType: CONTENT_TYPES.text };
    if (format === 'bytes') return { body: toBuffer(payload), contentType: CONTENT_TYPES.bytes };
    return { body: toBuffer(format.encode(payload)), contentType: format.contentType };
  } catch (cause) {
    const name = typeof format === 'string' ? format : format.contentType;
    throw new PublishRefusedError('invalid', `The payload cannot be encoded as ${name}: ${messageOf(cause)}`, {
      cause,
    });
  }
}

function naturalFormat(payload: unknown): Format {
  if (typeof payload === 'string') return 'text';
  return ArrayBuffer.isView(payload) && types.isUint8Array(payload) ? 'bytes' : 'json';
}

function toJson(payload: unknown): string {
  const json = stringifyJson(payload);
  if (json === undefined)
    throw new TypeError(`it is ${typeof payload}. Check the order of the arguments, or send null for "no value".`);
  refuseJsonLoss(payload);
  return json;
}

function toText(payload: unknown): string {
  if (['string', 'number', 'bigint', 'boolean'].includes(typeof payload)) return String(payload);
  throw new TypeError(`it is of type ${typeof payload}. Send a string, or use format: 'json'.`);
}

/** A copy, because the caller may reuse its buffer while the message still waits to be sent. */
function toBuffer(bytes: unknown): Buffer {
  if (types.isUint8Array(bytes)) return Buffer.from(bytes);
  throw new TypeError(`a Buffer or Uint8Array is needed, not a value of type ${typeof bytes}.`);
}
