import { putText } from "./put-bytes.ts";

/** Bytes that are added at the end of one buffer, which grows as needed. */
export class ByteList {
  /** Both are replaced when the list grows. */
  bytes: Buffer;
  view: DataView;
  length = 0;

  constructor(capacity: number) {
    this.bytes = Buffer.allocUnsafeSlow(capacity);
    this.view = new DataView(this.bytes.buffer);
  }

  /** Makes sure that `room` more bytes fit. */
  reserve(room: number): void {
    if (this.length + room <= this.bytes.length) return;
    const larger = Buffer.allocUnsafeSlow(2 * this.length + room);
    this.bytes.copy(larger, 0, 0, this.length);
    this.bytes = larger;
    this.view = new DataView(larger.buffer);
  }

  push(byte: number): void {
    this.reserve(1);
    this.bytes[this.length++] = byte;
  }

  pushBytes(bytes: Buffer): void {
    this.reserve(bytes.length);
    this.length += bytes.copy(this.bytes, this.length);
  }

  pushText(text: string): void {
    this.reserve(3 * text.length);
    this.length += this.bytes.write(text, this.length);
  }

  /** Faster than `pushText` for short text. At any of `stops`, or half a surrogate pair, it adds nothing and returns false. */
  pushShort(text: string, stops: Uint8Array): boolean {
    this.reserve(3 * text.length);
    const end = putText(this.bytes, this.length, text, stops);
    if (end >= 0) this.length = end;
    return end >= 0;
  }

  /** Copies four bytes at a time, which beats `Buffer.copy` on short records. `from` must reach to a whole four. */
  pushFrom(from: DataView, start: number, length: number): void {
    this.reserve(length + 3);
    const { view, length: at } = this;
    for (let done = 0; done < length; done += 4) view.setInt32(at + done, from.getInt32(start + done, true), true);
    this.length += length;
  }

  /** Adds zeros up to a multiple of four. */
  pad(): void {
    this.reserve(4);
    this.view.setInt32(this.length, 0);
    this.length = (this.length + 3) & ~3;
  }

  /** What has been added, without a copy. */
  content(): Buffer {
    return this.bytes.subarray(0, this.length);
  }
}
