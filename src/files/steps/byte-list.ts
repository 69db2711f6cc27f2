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

  /** Adds text that is ASCII with no NUL, faster than `pushText` if it is short. For any other it returns false. */
  pushPlain(text: string): boolean {
    this.reserve(text.length);
    const { bytes, length } = this;
    for (let at = 0; at < text.length; at++) {
      const code = text.charCodeAt(at);
      if (code === 0 || code > 0x7f) return false;
      bytes[length + at] = code;
    }
    this.length += text.length;
    return true;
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
    while (this.length & 3) this.push(0);
  }

  /** What has been added, without a copy. */
  content(): Buffer {
    return this.bytes.subarray(0, this.length);
  }
}
