import { ValidationError } from "../errors/errors.ts";

/** Refuses text that no encoding can hold, which would otherwise be written as U+FFFD. */
export function wellFormed(text: string): string {
  if (text.isWellFormed()) return text;
  throw new ValidationError("The text holds half of a surrogate pair, as when a string is cut inside an emoji.");
}

/** Whether {@link Utf8Builder.digits} can write a value. */
export function isSmallNatural(value: unknown): value is number {
  return typeof value === "number" && value === (value & 0x7fffffff);
}

/**
 * Builds delimited text as UTF-8. Copying a value and looking for the characters that the format must escape are one
 * pass, and no string is made on the way, which takes half the time of joining strings and encoding them.
 */
export class Utf8Builder {
  /** How many bytes have been written. Lowering it drops the rest. */
  length = 0;
  #bytes = Buffer.allocUnsafeSlow(64 * 1024);
  readonly #isSpecial = new Uint8Array(128);

  /** `special` lists the ASCII characters at which {@link plain} gives up. */
  constructor(special: string) {
    for (const code of Buffer.from(special)) this.#isSpecial[code] = 1;
  }

  /** Adds the text and returns true, or adds nothing and returns false if it holds a special character. */
  plain(text: string): boolean {
    const end = text.length;
    const bytes = this.#reserve(3 * end);
    const isSpecial = this.#isSpecial;
    let length = this.length;
    for (let at = 0; at < end; at++) {
      const code = text.charCodeAt(at);
      if (code < 0x80) {
        if (isSpecial[code] === 1) return false;
        bytes[length++] = code;
      } else if (code < 0x800) {
        bytes[length++] = 0xc0 | (code >> 6);
        bytes[length++] = 0x80 | (code & 0x3f);
      } else if (code < 0xd800 || code > 0xdfff) {
        bytes[length++] = 0xe0 | (code >> 12);
        bytes[length++] = 0x80 | ((code >> 6) & 0x3f);
        bytes[length++] = 0x80 | (code & 0x3f);
      } else {
        length += bytes.write(wellFormed(text.slice(at, ++at + 1)), length);
      }
    }
    this.length = length;
    return true;
  }

  /** Adds any text as it is. */
  verbatim(text: string): void {
    this.length += this.#reserve(3 * text.length).write(wellFormed(text), this.length);
  }

  ascii(code: number): void {
    this.#reserve(1)[this.length++] = code;
  }

  digits(value: number): void {
    const bytes = this.#reserve(10);
    const start = this.length;
    let end = start + 1;
    for (let power = 10; power <= value; power *= 10) end++;
    for (let at = end, rest = value | 0; at > start; rest = (rest / 10) | 0) bytes[--at] = 48 + (rest % 10);
    this.length = end;
  }

  byteAt(index: number): number {
    return this.#bytes[index] ?? 0;
  }

  /** A copy of the bytes from `start` on. */
  copy(start = 0): Buffer {
    return Buffer.from(this.#bytes.subarray(start, this.length));
  }

  #reserve(room: number): Buffer {
    if (this.length + room > this.#bytes.length) this.#grow(room);
    return this.#bytes;
  }

  #grow(room: number): void {
    const larger = Buffer.allocUnsafeSlow(this.length * 2 + room);
    this.#bytes.copy(larger, 0, 0, this.length);
    this.#bytes = larger;
  }
}
