import { BadValue, show } from "../../values/bad-value.ts";
import type { Charset } from "./charset.ts";
import type { Entry } from "./entries.ts";
import type { DataItem } from "./layout.ts";
import { numberCodec } from "./numbers.ts";
import type { CopybookOptions } from "./options.ts";
import { isNumber } from "./storage.ts";
import type { Source } from "./values.ts";

/** The record that is being read or written, and the place in it. */
export class Cursor implements Source {
  bytes: Buffer = Buffer.alloc(0);
  text = "";
  view: DataView = new DataView(new ArrayBuffer(0));
  start = 0;
  end = 0;
  /** What an item's offset counts from. It moves on with each entry of a table, and back by the entries that one lacks. */
  base = 0;
  /** Where the items that move were last passed, for the counters and choices that look back at them. */
  readonly places = new Map<Entry, number>();
  /** The views that were chosen, in order. */
  readonly chosen: DataItem[] = [];
  readonly #shifts: boolean;

  constructor({ occurs }: CopybookOptions) {
    this.#shifts = occurs !== "full";
  }

  load({ bytes, text, view }: Source): void {
    [this.bytes, this.text, this.view] = [bytes, text, view];
  }

  begin(start: number, end: number): void {
    this.start = this.base = start;
    this.end = end;
    if (this.places.size > 0) this.places.clear();
    if (this.chosen.length > 0) this.chosen.length = 0;
  }

  /** Where an item is that the cursor has come to. */
  at(item: DataItem): number {
    return this.#within(item, this.base + item.offset);
  }

  /** Where an item is from anywhere in the record. Undefined for one that moves and has not been passed. */
  find(item: DataItem): number | undefined {
    const at = item.moves ? this.places.get(item.entry) : this.start + item.offset;
    return at === undefined ? at : this.#within(item, at);
  }

  /** Visits the first `count` entries of a table, and leaves the cursor after it. */
  repeat({ size, entry }: DataItem, count: number, visit: (index: number) => void): void {
    for (let index = 0; index < count; index++, this.base += size) visit(index);
    this.base -= size * (this.#shifts ? (entry.occurs?.max ?? count) : count);
  }

  /** The length of the record that has been gone through, if that would be `full` with full tables. */
  lengthOf(full: number): number {
    const [record] = this.chosen;
    const own = record?.entry.level === 1 ? record.size * (record.entry.occurs?.max ?? 1) : full;
    return own + this.base - this.start;
  }

  #within(item: DataItem, at: number): number {
    if (at + item.size <= this.end) return at;
    throw new ShortRecord(
      `The record is ${this.end - this.start} bytes long, so it lacks some of field ${show(item.entry.name ?? "FILLER")}.`,
    );
  }
}

export class ShortRecord extends BadValue {}

/** A function that gives the number of entries of a table, in the cursor's record. */
export function entryCounter(
  table: DataItem,
  cursor: Cursor,
  charset: Charset,
  options: CopybookOptions,
): () => number {
  const { counter, entry } = table;
  const { min = 1, max = 1 } = entry.occurs ?? {};
  if (!counter || !isNumber(counter.storage)) return () => max;
  const { read } = numberCodec(counter.storage, charset, options);
  const refuse = (at: number, reason: string): never => {
    const hex = cursor.bytes.toString("hex", at, at + counter.size).toUpperCase();
    throw new BadValue(`Column ${show(counter.entry.name ?? "")}: the bytes "${hex}" ${reason}.`);
  };
  return () => {
    const at = cursor.find(counter);
    if (at === undefined)
      throw new BadValue(`The counter of ${entry.name} is in a view that the record does not have.`);
    let count: number;
    try {
      count = Number(read(cursor.bytes, at));
    } catch (error) {
      if (!(error instanceof BadValue)) throw error;
      return refuse(at, error.message);
    }
    return count >= min && count <= max
      ? count
      : refuse(at, `count ${count} entries, and ${entry.name ?? "the table"} has ${min} to ${max}`);
  };
}
