import { ValidationError } from "../errors/errors.ts";
import { putDigits, putText, stopsAt, type Put } from "./put-bytes.ts";

/** Refuses text that no encoding can hold, which would otherwise be written as U+FFFD. */
export function wellFormed(text: string): string {
  if (text.isWellFormed()) return text;
  throw new ValidationError("The text holds half of a surrogate pair, as when a string is cut inside an emoji.");
}

/** Whether {@link Utf8Builder.digits} can write a value. */
export function isSmallNatural(value: unknown): value is number {
  return typeof value === "number" && value === (value & 0x7fffffff);
}

/** Enough for nearly any record, so that a kernel seldom writes past the end. */
const HEADROOM = 32 * 1024;

/**
 * Builds delimited text as UTF-8. Copying a value and looking for the characters that the format must escape are one
 * pass, and no string is made on the way, which takes half the time of joining strings and encoding them.
 */
export class Utf8Builder {
  /** How many bytes have been written. Lowering it drops the rest. */
  length = 0;
  #bytes = Buffer.allocUnsafeSlow(64 * 1024);
  readonly #stops: Uint8Array;

  /** `special` lists the ASCII characters at which {@link plain} gives up. */
  constructor(special = "") {
    this.#stops = stopsAt(special);
  }

  /** Adds what `put` writes and returns true, or adds nothing and returns false if that gives up. */
  add<Value>(put: Put<Value>, value: Value): boolean {
    const end = put(this.#reserve(HEADROOM), this.length, value);
    if (end < 0) return false;
    if (end > this.#bytes.length) {
      this.#grow(2 * (end - this.length));
      return this.add(put, value);
    }
    this.length = end;
    return true;
  }

  /** Adds the text and returns true, or adds nothing and returns false if it holds a special character. */
  plain(text: string): boolean {
    const end = putText(this.#reserve(3 * text.length), this.length, text, this.#stops);
    if (end < 0) wellFormed(text);
    else this.length = end;
    return end >= 0;
  }

  /** Adds any text as it is. */
  verbatim(text: string): void {
    this.length += this.#reserve(3 * text.length).write(wellFormed(text), this.length);
  }

  ascii(code: number): void {
    this.#reserve(1)[this.length++] = code;
  }

  digits(value: number): void {
    this.length = putDigits(this.#reserve(10), this.length, value);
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
