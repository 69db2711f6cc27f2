import { BadValue, inColumn, show } from "../../values/bad-value.ts";
import { asRow, type Row } from "../records/record-writer.ts";
import type { Charset } from "./charset.ts";
import { Cursor, entryCounter } from "./cursor.ts";
import { Decoder } from "./decoder.ts";
import { endOf, type Area, type DataItem } from "./layout.ts";
import { choiceFor, keyOf, keysOf, type Plan } from "./plan.ts";
import { literalBytes, sourceOf, valueCodec } from "./values.ts";

type Write = (value: unknown) => void;

/** Makes the records of one layout. What no field covers is spaces. */
export class Encoder {
  readonly #plan: Plan;
  readonly #charset: Charset;
  readonly #cursor: Cursor;
  readonly #length: number;
  readonly #write: (row: Row) => void;
  /** Which bytes hold a value already, where views overlap. */
  readonly #written: Uint8Array;
  /** Follows a record as a reader would, if it has choices. */
  readonly #follow: (() => unknown) | undefined;
  #hasChoices = false;
  #hasOverlaps = false;

  constructor(areas: readonly Area[], plan: Plan, charset: Charset) {
    this.#plan = plan;
    this.#charset = charset;
    this.#cursor = new Cursor(plan.options);
    this.#cursor.bytes = Buffer.alloc(plan.length);
    this.#written = new Uint8Array(plan.length);
    this.#length = endOf(areas);
    this.#write = this.#members(areas, false);
    this.#follow = this.#hasChoices ? new Decoder(plan, charset, this.#cursor, false).object(areas) : undefined;
  }

  /** An item's record, at the length that its fields give it. The next call overwrites it. */
  encode(item: unknown): Buffer {
    const cursor = this.#cursor;
    const { bytes } = cursor;
    bytes.fill(this.#charset.space);
    if (this.#hasOverlaps) this.#written.fill(0);
    cursor.begin(0, bytes.length);
    this.#write(asRow(item));
    const length = cursor.lengthOf(this.#length);
    const record = length === bytes.length ? bytes : bytes.subarray(0, length);
    if (this.#follow) this.#checkChoices(this.#follow);
    return record;
  }

  /** Refuses a record that would be read as another view than it was written from. */
  #checkChoices(follow: () => unknown): void {
    const cursor = this.#cursor;
    const written = [...cursor.chosen];
    cursor.load(sourceOf(cursor.bytes, this.#charset));
    cursor.begin(0, cursor.bytes.length);
    follow();
    const at = written.findIndex((view, index) => view !== cursor.chosen[index]);
    if (at < 0) return;
    throw new BadValue(
      `The item has ${written[at]?.name}, and by \`redefines\` its record would be read as ${cursor.chosen[at]?.name}.`,
    );
  }

  #members(areas: readonly Area[], overlaps: boolean): (row: Row) => void {
    const writes = areas.map((area) => {
      const [only] = area;
      return only && area.length === 1 ? this.#member(only, overlaps) : this.#views(area, overlaps);
    });
    return (row) => {
      for (const write of writes) write(row);
    };
  }

  /** Writes those views that the item has. */
  #views(area: Area, overlaps: boolean): (row: Row) => void {
    const isChosen = choiceFor(area, this.#plan.options) !== undefined;
    this.#hasChoices ||= isChosen;
    const views = area.map((view) => ({ view, keys: keysOf(view), write: this.#member(view, overlaps || !isChosen) }));
    const names = views.flatMap(({ keys }) => keys.slice(0, 1));
    return (row) => {
      const given = views.filter(({ keys }) => keys.some((key) => row[key] !== undefined));
      if (names.length > 0 && (given.length === 0 || (isChosen && given.length > 1)))
        throw new BadValue(`The item must have one of ${names.join(", ")}, and has ${given.length}.`);
      for (const { view, write } of given) {
        if (isChosen) this.#cursor.chosen.push(view);
        write(row);
      }
    };
  }

  #member(item: DataItem, overlaps: boolean): (row: Row) => void {
    const key = keyOf(item);
    if (key === undefined && !item.storage && !item.entry.occurs) return this.#members(item.areas, overlaps);
    const one = item.storage ? this.#value(item, overlaps) : this.#group(item, key, overlaps);
    const write = item.entry.occurs ? this.#table(item, key, one) : one;
    return (row) => write(key === undefined ? undefined : row[key]);
  }

  #group({ areas }: DataItem, key: string | undefined, overlaps: boolean): Write {
    const write = this.#members(areas, overlaps);
    return (value) => {
      if (key === undefined) write({});
      else if (typeof value === "object" && value !== null) write(asRow(value));
      else throw new BadValue(`Column ${show(key)}: a group is written from an object, and the item has none.`);
    };
  }

  #table(table: DataItem, key: string | undefined, write: Write): Write {
    const cursor = this.#cursor;
    const counted = entryCounter(table, cursor, this.#charset, this.#plan.options);
    const source = table.counter?.entry.name ?? "OCCURS";
    return (value) => {
      const count = counted();
      const entries: readonly unknown[] = Array.isArray(value) ? value : [];
      if (key !== undefined && (entries !== value || entries.length !== count)) {
        const found = entries === value ? `has ${entries.length} entries` : "has no array";
        throw inColumn(key, new BadValue(`The item ${found}, and ${source} says ${count}.`));
      }
      cursor.repeat(table, count, (index) => write(entries[index]));
    };
  }

  #value(item: DataItem, overlaps: boolean): Write {
    const [cursor, charset, { options }] = [this.#cursor, this.#charset, this.#plan];
    const { name, entry, moves } = item;
    if (name === undefined) {
      const literal = entry.values?.[0]?.[0];
      const constant = literal && literalBytes(literal, item, charset, options);
      return () => void constant?.copy(cursor.bytes, cursor.at(item));
    }
    const write = overlaps ? this.#overlapping(item) : valueCodec(item, charset, options).write;
    return (value) => {
      const at = cursor.at(item);
      if (moves) cursor.places.set(entry, at);
      write(cursor.bytes, at, value);
    };
  }

  /** Writes a field whose bytes another view may have written. The two must agree, or one value would be lost. */
  #overlapping(item: DataItem): (bytes: Buffer, at: number, value: unknown) => void {
    const { read, write } = valueCodec(item, this.#charset, this.#plan.options);
    this.#hasOverlaps = true;
    const own = Buffer.alloc(item.size);
    const textOf = (bytes: Buffer): string => String(read(sourceOf(bytes, this.#charset), 0));
    return (bytes, at, value) => {
      write(own, 0, value);
      const [there, written] = [bytes.subarray(at, at + item.size), this.#written.subarray(at, at + item.size)];
      if (own.every((byte, index) => !written[index] || byte === there[index])) own.copy(there);
      // One number has several spellings, such as with the sign C or F.
      else if (written.includes(0) || textOf(there) !== textOf(own))
        throw new BadValue(
          `Column ${show(item.name ?? "")}: another view gives its bytes another value. Leave one out.`,
        );
      written.fill(1);
    };
  }
}
