import { ParseError, type Origin } from "../../errors/errors.ts";
import { Unreadable } from "../../item/item-reader.ts";
import { isOfForm, type CopyRecord, type Origins, type RecordForm } from "../../item/raw-records.ts";
import { BadValue } from "../../values/bad-value.ts";
import { decodedSlice, viewOf, type Latin1 } from "./byte-lines.ts";
import type { TextInput } from "./text-input.ts";

/** The numbers that are kept of each record: the number of its text from 1, its start, its end and its line. */
const PLACE = 4;

const RETURN = 13;

/** Room for the places of a large chunk, unless the batch is smaller. Growing to it would take three times the memory. */
const FIRST_ROOM = 10_000;

/** What every origin in a file has, and whether its rows so far have had as many cells as its header. */
type Heading = Pick<Origin, "header" | "spelling"> & { isEven?(): boolean };

/** The records of a batch as they are gathered. */
export class LineBatch<Item> {
  readonly records: (Item | Unreadable)[] = [];
  readonly places: Places;
  /** The offset in the file at which it starts. */
  readonly start: number;
  readonly #limit: number;

  constructor(input: TextInput, heading: Heading, start: number, limit: number) {
    this.places = new Places(input, heading, Math.min(limit, FIRST_ROOM));
    this.start = start;
    this.#limit = limit;
  }

  get isFull(): boolean {
    return this.records.length >= this.#limit;
  }

  /** `end` is the index in `text` after the record's line end. */
  add(record: Item, text: string | Latin1, start: number, end: number, line: number): void {
    this.places.set(this.records.length, text, start, end, line);
    this.records.push(record);
  }

  /** Any other error than a bad value is thrown on, and fails the step. */
  addUnreadable(error: unknown, text: string | Latin1, start: number, end: number, line: number): void {
    if (!(error instanceof BadValue)) throw error;
    const { records, places } = this;
    places.set(records.length, text, start, end, line);
    records.push(new Unreadable(new ParseError(error.message, { origin: places.origin(records.length) })));
  }
}

/** Where each record of a batch stands, from which its origin is made only when it is asked for. */
class Places {
  readonly #input: TextInput;
  readonly #heading: Heading;
  readonly #texts: (string | Latin1)[] = [];
  #lastText: string | Latin1 | undefined;
  #places: Float64Array;
  /** The form that these records were last found to be of. */
  #form: RecordForm | undefined;

  constructor(input: TextInput, heading: Heading, room: number) {
    this.#input = input;
    this.#heading = heading;
    this.#places = new Float64Array(PLACE * room);
  }

  readonly origin = (index: number): Origin | undefined => {
    const places = this.#places;
    const at = PLACE * index;
    const text = this.#texts[(places[at] ?? 0) - 1];
    if (text === undefined) return undefined;
    // Some steps ask this of every record, and spreading objects would take longer than parsing it did.
    const origin: { -readonly [Key in keyof Origin]: Origin[Key] } = this.#input.origin(places[at + 3]);
    const isDecoded = typeof text === "string";
    const start = places[at + 1] ?? 0;
    const end = this.#input.contentEnd(start, (places[at + 2] ?? 0) - 1, isDecoded ? text : text.latin1);
    origin.raw = isDecoded ? text.slice(start, end) : decodedSlice(text, start, end);
    const { header, spelling } = this.#heading;
    if (header !== undefined) origin.header = header;
    if (spelling) origin.spelling = spelling;
    return origin;
  };

  readonly #copy: CopyRecord = (index, form, out) => {
    if (form && form !== this.#form) {
      if (!isOfForm(this.#heading, form) || (form.isEven && !this.#heading.isEven?.())) return false;
      // A line may have lost its trailing spaces, and without a line end the next record would start too soon.
      if (form.lineEnd === "" && !this.#input.isUnbroken) return false;
      this.#form = form;
    }
    const places = this.#places;
    const at = PLACE * index;
    const text = this.#texts[(places[at] ?? 0) - 1];
    if (text === undefined) return false;
    const start = (places[at + 1] ?? 0) | 0;
    let end = ((places[at + 2] ?? 0) | 0) - 1;
    if (typeof text === "string") out.pushText(text.slice(start, this.#input.contentEnd(start, end, text)));
    else {
      const view = viewOf(text);
      while (end > start && view.getUint8(end - 1) === RETURN) end--;
      out.pushFrom(view, start, end - start);
    }
    return true;
  };

  /** For the batch, once it is whole. */
  origins(): Origins {
    return Object.assign(this.origin, { copy: this.#copy });
  }

  set(index: number, text: string | Latin1, start: number, end: number, line: number): void {
    const at = PLACE * index;
    if (at === this.#places.length) this.#grow();
    if (text !== this.#lastText) this.#texts.push(text);
    // It is assigned even if equal, because the same string compares at once and an equal copy character by character.
    this.#lastText = text;
    const places = this.#places;
    places[at] = this.#texts.length;
    places[at + 1] = start;
    places[at + 2] = end;
    places[at + 3] = line;
  }

  #grow(): void {
    const places = new Float64Array(2 * this.#places.length);
    places.set(this.#places);
    this.#places = places;
  }
}
