import type { Origin } from "../../errors/origin.ts";
import { UTF_8, type Decoding } from "../text-encoding.ts";
import { checkMark, wrongEncoding } from "./input-errors.ts";
import type { InputFile } from "./input-file.ts";

const PIECE = 64 * 1024;

/** The most bytes that a character takes, in any encoding. */
const LONGEST = 4;

interface Piece {
  readonly text: string;
  /** How many bytes it was decoded from. */
  readonly size: number;
}

/** A file as pieces of decoded text that may end anywhere, for formats whose records are not lines. */
export class TextPieces {
  readonly #file: InputFile;
  readonly #decoding: Decoding;
  /** What is left of the last piece. */
  #piece: Piece = { text: "", size: 0 };
  /** How many characters were given before that. */
  #offset = 0;

  constructor(file: InputFile, decoding: Decoding) {
    this.#file = file;
    this.#decoding = decoding;
  }

  /** Consumes the last piece and gives the next, or undefined at the end. `origin` is where that one starts. */
  async next(origin: Origin): Promise<string | undefined> {
    const file = this.#file;
    file.consume(this.#piece.size);
    this.#offset += this.#piece.text.length;
    this.#piece = { text: "", size: 0 };
    await file.fillTo(2 * LONGEST);
    if (file.pending.length === 0) return undefined;
    if (file.offset === 0) checkMark(file.pending, origin, this.#decoding.name);
    const length = Math.min(file.pending.length, PIECE);
    // The text before a bad byte is given first, so that the error comes in its turn.
    const piece = this.#upTo(length) ?? this.#upTo(bisect(0, length, (end) => !this.#upTo(end)) - 1);
    const isFirst = file.offset === 0;
    if (!piece?.size || (isFirst && /^(\0.|.\0|ÿþ|þÿ)/s.test(piece.text))) {
      throw wrongEncoding(origin, this.#decoding.name);
    }
    this.#piece = piece;
    if (isFirst && piece.text.startsWith("\uFEFF")) {
      this.consumeTo(1);
      this.#offset = 0;
    }
    return this.#piece.text;
  }

  /** Moves the file's position into the last piece. `end` counts the characters of all the pieces. */
  consumeTo(end: number): void {
    const { text, size } = this.#piece;
    const count = end - this.#offset;
    const used = this.#sizeOf(count);
    this.#file.consume(used);
    this.#piece = { text: text.slice(count), size: size - used };
    this.#offset = end;
  }

  /** The bytes of the piece's first `count` characters. */
  #sizeOf(count: number): number {
    const { text, size } = this.#piece;
    if (size === text.length) return count;
    // UTF-8 has one encoding for each text, so its length can be computed. Other encodings may have several.
    if (this.#decoding.name === UTF_8) return Buffer.byteLength(text.slice(0, count));
    return bisect(count, size, (end) => (this.#upTo(end)?.text.length ?? 0) >= count);
  }

  /** The whole characters in the first `length` pending bytes, or undefined if those are not valid. */
  #upTo(length: number): Piece | undefined {
    for (let size = length; size >= 0 && size > length - LONGEST; size--) {
      try {
        return { text: this.#decoding.decode(this.#file.pending.subarray(0, size)), size };
      } catch {
        // It may end inside a character.
      }
    }
    return undefined;
  }
}

/** The least number from `low` to `high` that passes. All above it pass too. */
function bisect(low: number, high: number, passes: (value: number) => boolean): number {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}
