import { TextDecoder } from 'node:util';
import { unzipSync } from 'node:zlib';
import { InvalidPayloadError } from '../errors.js';
import type { MessageProperties, Returned } from '../transport/wire.js';
import { messageOf, show } from '../util/text.js';
import type { Format } from './format.js';
import { parseJson } from './json.js';

/**
 * A format, or a rule for finding one:
 * - `by-content-type`: neither an option nor a declared type says what is wanted.
 * - `json-if-labelled`: text, unless the content type says JSON.
 * - `json-or-string`: JSON, but a body labelled as text is a string unless it holds a JSON object or array.
 */
export type Decoding = Format | 'by-content-type' | 'json-if-labelled' | 'json-or-string';

const UTF8 = new TextDecoder('utf-8', { fatal: true });
const JSON_TYPE = /^\s*(?:[^;]*[/+-])?json\s*(?:;|$)/i;
const TEXT_TYPE = /^\s*text\//i;
const OBJECT_OR_ARRAY = /^\s*[{[]/;
const CHARSET = /;\s*charset\s*=\s*["']?([^"';\s]+)/i;
const COMPRESSION = /^(?:(?:application\/)?x-)?(?:gzip|deflate|zlib)$/;
const OTHER_COMPRESSION = /^(?:application\/)?(?:x-)?(?:br|brotli|bz2|bzip2|lz4|lzma|snappy|xz|zip|zstd)$/;
/** How an amqp-sequence or amqp-value section begins. */
const AMQP_1_SECTION = /^00537[67]$/;
// The last two are content types in the wrong property.
const NO_ENCODING = /^(?:|identity|none|binary|[78]bit|application\/json|text\/plain)$/;
// As Python, Java and .NET spell it. ASCII is a part of UTF-8, and TextDecoder would take it for Windows-1252.
const UTF8_LABEL = /^(?:utf[-_]?8(?:[-_]sig)?|(?:us-)?ascii)$/i;

/** Decodes a body, or throws an `InvalidPayloadError` that names the cause and the fix. */
export function decode(
  body: Buffer,
  properties: MessageProperties,
  decoding: Decoding,
  inflatedLimit: number,
): unknown {
  const { contentType = '' } = properties;
  let charset = contentType.includes(';') ? CHARSET.exec(contentType)?.[1] : undefined;
  let packed: string | undefined;
  if (properties.contentEncoding || properties.headers?.['compression']) {
    for (const encoding of encodingsOf(properties)) {
      if (COMPRESSION.test(encoding)) body = inflate(body, inflatedLimit);
      else if (OTHER_COMPRESSION.test(encoding)) packed = encoding;
      else charset ??= encoding;
    }
  }

  if (decoding === 'json-if-labelled') decoding = JSON_TYPE.test(contentType) ? 'json' : 'text';
  const takesString = decoding === 'json-or-string';
  const format = takesString ? 'json' : decoding === 'by-content-type' ? formatOf(contentType) : (decoding as Format);
  if (packed && (format === 'json' || format === 'text')) {
    throw new InvalidPayloadError(
      `The body is compressed as ${show(packed)}. Have the publisher use gzip or deflate, or unpack it in a Codec.`,
    );
  }
  if (format === 'json') {
    const text = toText(body, charset);
    return takesString && isLabelledText(contentType) ? structureOrString(text) : fromJson(text);
  }
  if (format === 'bytes') return body;
  if (format === 'text') {
    const text = toText(body, charset);
    return JSON_TYPE.test(contentType) ? unquote(text) : text;
  }
  try {
    return format.decode(body, properties);
  } catch (cause) {
    throw new InvalidPayloadError(`The body cannot be decoded as ${format.contentType}: ${messageOf(cause)}`, {
      cause,
    });
  }
}

/** Spring and Celery put the charset into `contentEncoding` (`gzip:UTF-8`), and Celery names compression in a header. */
function encodingsOf({ contentEncoding = '', headers }: MessageProperties): string[] {
  const compression = headers?.['compression'];
  const encodings = contentEncoding
    .split(/[,:]/)
    .map((encoding) => encoding.trim().toLowerCase())
    .filter((encoding) => !NO_ENCODING.test(encoding));
  // Only Celery's form counts: for other publishers the header may mean anything.
  const fromCelery = typeof compression === 'string' && compression.startsWith('application/');
  return fromCelery && [COMPRESSION, OTHER_COMPRESSION].some((known) => known.test(compression))
    ? [...encodings, compression]
    : encodings;
}

function formatOf(contentType: string): Format {
  if (contentType === '' || JSON_TYPE.test(contentType)) return 'json';
  return TEXT_TYPE.test(contentType) ? 'text' : 'bytes';
}

function isLabelledText(contentType: string): boolean {
  return contentType !== 'application/json' && formatOf(contentType) === 'text';
}

/** Many clients label JSON as text. A string such as "[INFO] started" only begins like JSON. */
function structureOrString(text: string): unknown {
  if (!OBJECT_OR_ARRAY.test(text)) return text;
  try {
    return parseJson(text);
  } catch {
    return text;
  }
}

function inflate(body: Buffer, maxOutputLength: number): Buffer {
  try {
    return unzipSync(body, { maxOutputLength });
  } catch (cause) {
    throw new InvalidPayloadError(
      (cause as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE'
        ? `The body inflates to more than ${maxOutputLength} bytes. Send less, or raise limits.inflated.`
        : `The body is labelled as compressed, but does not inflate (${messageOf(cause)}). Correct the publisher's content encoding.`,
      { cause },
    );
  }
}

function toText(body: Buffer, charset: string | undefined): string {
  try {
    if (charset === undefined || UTF8_LABEL.test(charset)) return UTF8.decode(body);
    // Plain "UTF-16" leaves the byte order to the mark: Java writes big-endian, .NET little-endian.
    const label = /^utf-?16$/i.test(charset)
      ? body[0] === 0xfe && body[1] === 0xff
        ? 'utf-16be'
        : 'utf-16le'
      : charset;
    const decoder = new TextDecoder(label.replace(/^latin[-_]/i, 'latin'), { fatal: true });
    // Unless it streams, Node 20 and 22 read Windows-1252 as Latin-1, which loses the euro sign.
    return decoder.decode(body, { stream: true }) + decoder.decode();
  } catch (cause) {
    if (AMQP_1_SECTION.test(body.toString('hex', 0, 3))) {
      throw new InvalidPayloadError(
        'The body is an AMQP 1.0 value, such as a JMS TextMessage, which RabbitMQ passes on in its AMQP 1.0 encoding. Have the publisher send the bytes in a data section, as a JMS BytesMessage does, or read the body with a Codec.',
        { cause },
      );
    }
    throw new InvalidPayloadError(
      `The body is not text in the encoding ${show(charset ?? 'utf-8')}. Have the publisher name its charset in the content type, or take the payload as a Buffer.`,
      { cause },
    );
  }
}

function fromJson(text: string): unknown {
  try {
    return parseJson(text);
  } catch (cause) {
    if ((cause as Error).name === 'RangeError') {
      throw new InvalidPayloadError(
        `The body's JSON cannot be read exactly (${messageOf(cause)}). Have the publisher send its large integers as strings.`,
        { cause },
      );
    }
    throw new InvalidPayloadError(
      `The body is not JSON (${messageOf(cause)}). If it is plain text or binary, declare the payload as string or Buffer, or set the format option.`,
      { cause },
    );
  }
}

/** A JSON string stands for its content; any other JSON is passed on as the text that it is. */
function unquote(text: string): string {
  return text.trimStart().startsWith('"') ? (fromJson(text) as string) : text;
}

/** The payload for code that must not fail the message: a body that cannot be decoded stays as it is. */
export function decodeOrBytes(
  { body, properties }: Pick<Returned, 'body' | 'properties'>,
  inflatedLimit: number,
  decoding: Decoding = 'by-content-type',
): unknown {
  try {
    return decode(body, properties, decoding, inflatedLimit);
  } catch {
    return body;
  }
}
