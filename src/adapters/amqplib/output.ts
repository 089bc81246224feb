import type { Socket } from 'node:net';
import { setImmediate } from 'node:timers';

const SLAB_SIZE = 64 * 1024;
/** From this size on, handing bytes to the socket as they are is cheaper than copying them. */
const COPY_LIMIT = 8 * 1024;

/** A connection's outgoing bytes. All that one turn of the event loop adds goes out in one socket write. */
export class Output {
  /** Written bytes are never overwritten, because the socket may still hold them. */
  private slab = Buffer.allocUnsafeSlow(SLAB_SIZE);
  private start = 0;
  private end = 0;
  private chunks: Buffer[] = [];
  private scheduled = false;

  constructor(private readonly socket: Socket) {}

  /** A position for `patch` and `rewind`. It is valid until the next `share` or `flush`. */
  get position(): number {
    return this.end - this.start;
  }

  /** Appends an integer of up to four bytes. */
  integer(size: number, value: number): void {
    this.reserve(size);
    this.patch(this.position, size, value);
    this.end += size;
  }

  /** Appends an integer of eight bytes. */
  long(value: number): void {
    this.integer(4, Math.floor(value / 2 ** 32));
    this.integer(4, value);
  }

  /** Appends text as UTF-8, behind its length in `size` bytes. */
  text(size: 1 | 4, text: string): void {
    this.reserve(size + 3 * text.length);
    const { slab } = this;
    const at = this.end + size;
    // A native call costs more than copying a short name by hand.
    let length = 0;
    for (let code; length < text.length && length < 48 && (code = text.charCodeAt(length)) < 0x80;)
      slab[at + length++] = code;
    if (length < text.length) length = slab.write(text, at);
    if (size === 1 && length > 255) throw new RangeError('a name or property is longer than 255 bytes.');
    this.patch(this.position, size, length);
    this.end = at + length;
  }

  /** Appends a copy of the bytes. */
  copy(bytes: Uint8Array): void {
    this.reserve(bytes.length);
    this.slab.set(bytes, this.end);
    this.end += bytes.length;
  }

  /** Appends bytes that will not change, without copying them if they are many. */
  share(bytes: Buffer): void {
    if (bytes.length < COPY_LIMIT) return this.copy(bytes);
    this.seal();
    this.chunks.push(bytes);
  }

  /** Overwrites an integer that was appended earlier. */
  patch(position: number, size: number, value: number): void {
    for (let index = this.start + position + size - 1; size-- > 0; value >>>= 8) this.slab[index--] = value;
  }

  /** Takes back what was appended after `position`. */
  rewind(position: number): void {
    this.end = this.start + position;
  }

  /** Has the bytes so far written when this turn of the event loop ends. */
  commit(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    setImmediate(this.endTurn);
  }

  flush(): void {
    this.seal();
    const { chunks, socket } = this;
    if (chunks.length === 0) return;
    this.chunks = [];
    if (!socket.writable) return;
    if (chunks.length === 1) return void socket.write(chunks[0]!);
    socket.cork();
    for (const chunk of chunks) socket.write(chunk);
    socket.uncork();
  }

  private readonly endTurn = (): void => {
    this.scheduled = false;
    this.flush();
  };

  private seal(): void {
    if (this.end > this.start) this.chunks.push(this.slab.subarray(this.start, this.end));
    this.start = this.end;
  }

  private reserve(size: number): void {
    if (this.end + size <= this.slab.length) return;
    const slab = Buffer.allocUnsafeSlow(Math.max(SLAB_SIZE, 2 * this.position + size));
    this.end = this.slab.copy(slab, 0, this.start, this.end);
    this.start = 0;
    this.slab = slab;
  }
}
