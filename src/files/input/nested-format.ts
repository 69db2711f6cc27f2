import { BatchError, describeOrigin, ParseError, type Origin } from "../../errors/errors.ts";
import { Unreadable, type Batch } from "../../item/item-reader.ts";
import { BadValue } from "../../values/bad-value.ts";
import { UTF_8, type Decoding } from "../text-encoding.ts";
import type { OpenFormat } from "./file-reader.ts";
import { checkMark, wrongEncoding } from "./input-errors.ts";
import type { InputFile } from "./input-file.ts";

export { MAX_DEPTH } from "../../values/value-kinds.ts";

export interface DepthOptions {
  /** The deepest that a record may nest. The default is 500. */
  readonly maxDepth?: number | undefined;
}

export function nestedTooDeep(origin: Origin, limit: number): BatchError {
  const message = `${describeOrigin(origin)}: this is nested deeper than the limit of ${limit}.`;
  return new BatchError("NESTED_TOO_DEEP", `${message} If it is meant to be, raise \`maxDepth\`.`, { origin });
}

/** A record that a {@link NestedParser} has found. */
export interface Found<Item, Place> {
  readonly item: Item | BadValue;
  readonly raw: string;
  readonly line: number;
  /** How many characters the parser had been given up to the record's end, and the line there. */
  readonly end: number;
  readonly endLine: number;
  /** What a parser needs to go on from the record's end. */
  readonly place: Place;
}

/** Finds the records inside one document, such as a JSON array, in text that is pushed to it piece by piece. */
export interface NestedParser<Item, Place> {
  /** The line that the text so far ends on. */
  readonly line: number;
  /** Adds each record that ends in `text` to `found`. An error fails the step, once those have been read. */
  push(text: string, found: Found<Item, Place>[]): void;
  /** Refuses a document that is not complete, and otherwise returns the place at its end. */
  end(): Place;
}

export interface NestedState<Place> {
  readonly line: number;
  readonly place: Place;
}

/** Hands over what a {@link NestedParser} finds, and keeps the file's position at the end of the last record given. */
export class OpenNested<Item, Place> implements OpenFormat<Item, NestedState<Place>> {
  readonly #pieces: TextPieces;
  readonly #parser: NestedParser<Item, Place>;
  readonly #source: Origin;
  readonly #keepsPlaces: boolean;
  readonly #found: Found<Item, Place>[] = [];
  #state: NestedState<Place>;
  #failure: { readonly error: unknown } | undefined;
  #ended = false;

  /** With `keepsPlaces`, an origin has its record's place, without which the record cannot be read again. */
  constructor(
    file: InputFile,
    decoding: Decoding,
    parser: NestedParser<Item, Place>,
    start: NestedState<Place>,
    keepsPlaces = false,
  ) {
    this.#keepsPlaces = keepsPlaces;
    this.#pieces = new TextPieces(file, decoding);
    this.#parser = parser;
    this.#source = { source: file.path, ...(decoding.name !== UTF_8 && { encoding: decoding.name }) };
    this.#state = start;
  }

  async read(limit: number): Promise<Batch<Item> | null> {
    while (this.#found.length === 0 && !this.#ended) await this.#parseMore();
    const found = this.#found.splice(0, limit);
    const last = found.at(-1);
    if (!last) return null;
    this.#pieces.consumeTo(last.end);
    this.#state = { line: last.endLine, place: last.place };
    const origin = (index: number): Origin | undefined => {
      const record = found[index];
      return (
        record && {
          ...this.#source,
          line: record.line,
          raw: record.raw,
          ...(this.#keepsPlaces && { state: record.place }),
        }
      );
    };
    const records = found.map(({ item }, index) =>
      item instanceof BadValue ? new Unreadable(new ParseError(item.message, { origin: origin(index) })) : item,
    );
    return { records, origin };
  }

  state(): NestedState<Place> {
    return this.#state;
  }

  async #parseMore(): Promise<void> {
    if (this.#failure) throw this.#failure.error;
    const { line } = this.#parser;
    const text = await this.#pieces.next({ ...this.#source, line });
    if (text === undefined) {
      this.#state = { line, place: this.#parser.end() };
      this.#ended = true;
      return;
    }
    try {
      this.#parser.push(text, this.#found);
    } catch (error) {
      this.#failure = { error };
    }
  }
}

const PIECE = 64 * 1024;

/** The most bytes that a character takes, in any encoding. */
const LONGEST = 4;

interface Piece {
  readonly text: string;
  /** How many bytes it was decoded from. */
  readonly size: number;
}

/** A file as pieces of decoded text that may end anywhere, for formats whose records are not lines. */
class TextPieces {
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
