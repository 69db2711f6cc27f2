import { isDeepStrictEqual } from "node:util";
import { Database } from "../../database/database.ts";
import { RowMeter } from "../../database/rows.ts";
import { itemToJson } from "../../domain/reject.ts";
import { sql, type Row } from "../../domain/sql.ts";
import type { Origin } from "../../errors/errors.ts";
import { decodedSize, nextCount, sizeOf, type Batch, type OpenReader } from "../../item/item-reader.ts";
import { settled } from "../../runtime/awaitable.ts";
import { checkWhole } from "../../values/option-checks.ts";
import { lengthOf } from "../columns.ts";
import { keyText, type Key } from "./key-order.ts";
import type { RowFilter } from "./keyed-reading.ts";
import { repeatedKey, storable, type KeyedSource, type KeyPosition } from "./keyed-source.ts";

export const PAGE_SIZE = 1000;
/** Short rows come in longer pages, which spares round trips. Still longer ones would survive minor garbage collections, which is slower. */
const [MAX_PAGE_SIZE, PAGE_LENGTH] = [3000, 500_000];

export function checkPageSize(pageSize: number | undefined, reader: string): void {
  if (pageSize !== undefined) checkWhole(pageSize, 1, Number.MAX_SAFE_INTEGER, `${reader}: pageSize`);
}

/** The first rows of a query's result, as far as they fit a batch. */
interface Page {
  readonly rows: Row[];
  readonly meter: RowMeter;
}

/** How many rows to ask for next, if `size` were asked for `page`. It aims to fit, as rows that are dropped are sent twice. */
export function sizeAfter({ rows, meter }: Page, size: number): number {
  return meter.isCut ? nextCount(rows.length, sizeOf(rows.at(-1))) : nextCount(size, meter.rowBytes);
}

/** The values of some rows, column by column. */
type Columns = readonly (readonly unknown[])[];

interface Keys {
  readonly keyAt: (at: number) => Key;
  readonly origin: Batch<unknown>["origin"];
}

/** Rows as a batch, and their keys, which are taken before anything can change the rows. */
export function keyedBatch<Item>(source: KeyedSource, rows: readonly Row[], rowBytes: number): Batch<Item> & Keys {
  const columns = source.order.parts.map(({ name }) => rows.map((row) => row[name]));
  const identifying = source.identifying.map(
    (name) => columns[source.order.parts.findIndex((part) => part.name === name)] ?? rows.map((row) => row[name]),
  );
  const bytes = decodedSize(rows, rows.length * rowBytes);
  return { records: rows.map(source.toItem) as Item[], bytes, ...keysIn(source, columns, identifying) };
}

/** A function of its own, so that what it returns does not keep the rows alive. */
function keysIn({ name, isShared }: KeyedSource, columns: Columns, identifying: Columns): Keys {
  const keyAt = (at: number): Key => storable(columns.map((values) => values[at]));
  const origin = (at: number): Origin => ({
    source: `${name} ${itemToJson(keyAt(at))}`,
    key: keyText(identifying.map((values) => values[at])),
    shared: isShared,
  });
  return { keyAt, origin };
}

/** Reads a page at a time, each with a query of its own, so that no transaction or connection is held between them. */
export class PageReader<Item> implements OpenReader<Item, KeyPosition> {
  readonly #source: KeyedSource;
  readonly #withoutOwn: RowFilter;
  readonly #pageSize: number | undefined;
  #size: number;
  #position: KeyPosition;
  /** The rows of the page in hand that are still to be handed over. */
  #rows: Row[] = [];
  #rowBytes = 0;
  /** The page after it, which is fetched while this one is worked on. */
  #ahead: Promise<Page> | undefined;
  /** The keys of the last batch. */
  #keyAt: Keys["keyAt"] | undefined;

  constructor(
    source: KeyedSource,
    { position, withoutOwn }: { position: KeyPosition; withoutOwn: RowFilter },
    size: number | undefined,
  ) {
    this.#withoutOwn = withoutOwn;
    this.#source = source;
    this.#position = position;
    this.#pageSize = size;
    this.#size = size ?? PAGE_SIZE;
    this.#fetchAfter(position.after);
  }

  async read(limit: number): Promise<Batch<Item> | null> {
    while (this.#rows.length === 0 && this.#ahead) {
      const page = await this.#ahead;
      const { rows, meter } = page;
      [this.#rowBytes, this.#ahead] = [meter.rowBytes, undefined];
      if (meter.isCut || rows.length > this.#size) {
        this.#size = Math.min(sizeAfter(page, this.#size), this.#pageSize ?? sizeFor(rows));
        rows.pop();
        this.#fetchAfter(this.#source.order.keyOf(rows.at(-1) as Row));
      }
      this.#rows = await this.#withoutOwn(rows);
    }
    if (this.#rows.length === 0) return null;
    const batch = keyedBatch<Item>(this.#source, this.#rows.splice(0, limit), this.#rowBytes);
    this.#keyAt = batch.keyAt;
    this.#position = this.positionWithin(batch.records.length);
    return batch;
  }

  position(): KeyPosition {
    return this.#position;
  }

  positionWithin(count: number): KeyPosition {
    return { ...this.#position, after: this.#keyAt?.(count - 1) };
  }

  async close(): Promise<void> {
    await settled(this.#ahead);
  }

  #fetchAfter(key: Key | undefined): void {
    const { last } = this.#position;
    this.#ahead = last && this.#fetch(key, last);
    void settled(this.#ahead);
  }

  /** Fetches one row more than a page. If that repeats the page's last key, the next query's `>` would pass over it. */
  async #fetch(after: Key | undefined, last: Key): Promise<Page> {
    const { database, columns, from, fromBetween, order, isUnique } = this.#source;
    const query = sql`
      select ${columns} from ${after ? fromBetween : from} and ${order.between(after, last)}
      order by ${order.forwards} limit ${sql.raw(String(this.#size + 1))}`;
    const { rows, meter } =
      database instanceof Database
        ? await database.page(query)
        : { rows: await database.sql`${query}`, meter: new RowMeter() };
    // A key can come to repeat while the step runs. And one that does not advance would be read for ever.
    let previous = after;
    for (const row of isUnique ? rows.slice(0, 1) : rows) {
      const key = order.keyOf(row);
      if (previous && isSameKey(key, previous)) throw repeatedKey(this.#source, key);
      previous = key;
    }
    return { rows, meter };
  }
}

function sizeFor(rows: readonly Row[]): number {
  const samples = [0, rows.length >>> 1, rows.length - 1].map((at) => lengthOf(Object.values(rows[at] ?? {})));
  return Math.max(...samples) * MAX_PAGE_SIZE <= PAGE_LENGTH ? MAX_PAGE_SIZE : PAGE_SIZE;
}

function isSameKey(a: Key, b: Key): boolean {
  return a.every((value, at) => value === b[at] || (typeof value === "object" && isDeepStrictEqual(value, b[at])));
}
