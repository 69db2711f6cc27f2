import { BatchError, ParseError } from "../../errors/errors.ts";
import { describeOrigin, type Origin } from "../../errors/origin.ts";
import { Unreadable, type Batch } from "../../item/item-reader.ts";
import { BadValue } from "../../values/bad-value.ts";
import { UTF_8, type Decoding } from "../text-encoding.ts";
import type { OpenFormat } from "./file-reader.ts";
import type { InputFile } from "./input-file.ts";
import { TextPieces } from "./text-pieces.ts";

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
  readonly #found: Found<Item, Place>[] = [];
  #state: NestedState<Place>;
  #failure: { readonly error: unknown } | undefined;
  #ended = false;

  constructor(file: InputFile, decoding: Decoding, parser: NestedParser<Item, Place>, start: NestedState<Place>) {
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
      return record && { ...this.#source, line: record.line, raw: record.raw };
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
