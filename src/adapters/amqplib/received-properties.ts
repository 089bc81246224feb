import type { MessageProperties } from '../../core/transport/wire.js';
import { FLAGS_AT, PROPERTIES, skip } from './frame-layout.js';

/** A constructor that returns its argument lets a subclass put private fields on any object. */
class Stamp {
  constructor(target: object) {
    return target;
  }
}

/** Has decoded properties remember their frame, unseen by whoever copies, compares or logs them. */
export class ReceivedProperties extends Stamp {
  readonly #bytes: Buffer;
  readonly #frameAt: number;

  private constructor(properties: MessageProperties, bytes: Buffer, frameAt: number) {
    super(properties);
    this.#bytes = bytes;
    this.#frameAt = frameAt;
  }

  static remember(properties: MessageProperties, bytes: Buffer, frameAt: number): void {
    new ReceivedProperties(properties, bytes, frameAt);
  }

  /** One property as it arrived, with its length prefix. */
  static bytesOf(properties: MessageProperties, wanted: keyof MessageProperties): Buffer | undefined {
    if (!(#bytes in properties)) return undefined;
    const bytes = properties.#bytes;
    let offset = properties.#frameAt + FLAGS_AT;
    const flags = bytes.readUInt16BE(offset);
    offset += 2;
    for (const { name, size, flag } of PROPERTIES) {
      if (!(flags & flag)) continue;
      const start = offset;
      offset = skip(bytes, offset, size);
      if (name === wanted) return bytes.subarray(start, offset);
    }
    return undefined;
  }
}
