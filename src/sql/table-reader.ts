import { isDeepStrictEqual } from "node:util";
import { settled } from "../domain/awaitable.ts";
import { BatchError, JobDefinitionError } from "../domain/errors.ts";
import { itemToJson } from "../domain/reject.ts";
import { sql, type Row, type Sql } from "../domain/sql.ts";
import type { DatabaseReader } from "../domain/transaction.ts";
import type { Batch, ItemReader, OpenReader } from "../item/item-reader.ts";
import { findColumn } from "./columns.ts";
import type { DatabaseOption } from "./database.ts";

export interface TableReaderOptions extends DatabaseOption {
  /** The columns to page by. Together they must be unique, never null, and left unchanged while the job runs. */
  readonly key: readonly string[];
  /** Which rows to read, as in ``sql`status = ${"NEW"}` ``. The writer may change the columns that it tests. */
  readonly where?: Sql;
  /** How many rows to fetch at a time. Default 1000. */
  readonly pageSize?: number;
}

type Key = readonly unknown[];

interface KeyPosition {
  /** The key of the last row handed over, exactly as the database gave it. */
  readonly after: Key | undefined;
  /** The highest key at the first start, if there was a row. Rows added above it are left for another instance. */
  readonly last: Key | undefined;
}

/** Reads a table or view in the order of its key, a page at a time, and resumes after the last committed key. */
export function tableReader<Item = Row>(name: string, options: TableReaderOptions): ItemReader<Item> {
  const { key, where = sql`1 = 1`, pageSize = 1000 } = options ?? {};
  if (!Array.isArray(key) || key.length === 0 || !Number.isInteger(pageSize) || pageSize < 1) {
    throw new JobDefinitionError(
      `tableReader("${name}") needs a key, as in { key: ["id"] }, and a pageSize of 1 or more.`,
    );
  }
  const reader: ItemReader<Item, KeyPosition> = {
    kind: `table ${name} by ${key.join(", ")}`,
    async open(position, { connect }) {
      const database = await connect(options.database);
      const table = await database.table(name);
      const columns = key.map((each: string) => findColumn(table, each));
      const pages = new Pages(
        database,
        name,
        columns.map((column) => column.name),
        sql`${sql.raw(table.name)} where (${where})`,
        pageSize,
      );
      await pages.refuseNulls(columns.filter((column) => column.nullable).map((column) => column.name));
      return new OpenTable<Item>(name, pages, position ?? { after: undefined, last: await pages.lastKey() });
    },
  };
  return reader;
}

interface Page {
  readonly rows: readonly Row[];
  /** Taken before anything can change the rows. */
  readonly keys: readonly Key[];
  readonly isLast: boolean;
}

/** The queries. Keys are compared in SQL alone, under the database's own collation. */
class Pages {
  readonly #database: DatabaseReader;
  readonly #name: string;
  readonly #key: readonly string[];
  readonly #keySql: Sql;
  readonly #source: Sql;
  readonly #size: number;

  constructor(database: DatabaseReader, name: string, key: readonly string[], source: Sql, size: number) {
    this.#database = database;
    this.#name = name;
    this.#key = key;
    this.#keySql = sql.join(key.map((column) => sql.id(column)));
    this.#source = source;
    this.#size = size;
  }

  /** No comparison is true of a null, so paging would pass over its row. */
  async refuseNulls(columns: readonly string[]): Promise<void> {
    for (const column of columns) {
      const found = await this.#database.sql`select 1 from ${this.#source} and ${sql.id(column)} is null limit 1`;
      if (found.length > 0) throw this.#badKey(`"${column}" is null in some row`);
    }
  }

  async lastKey(): Promise<Key | undefined> {
    const descending = sql.join(this.#key.map((column) => sql`${sql.id(column)} desc`));
    const [row] = await this.#database.sql`select ${this.#keySql} from ${this.#source} order by ${descending} limit 1`;
    return row && this.#keyOf(row);
  }

  async fetch(after: Key | undefined, last: Key): Promise<Page> {
    const from = after ? sql`and (${this.#keySql}) > (${sql.join(after)})` : sql``;
    // One row more shows whether the page's last key goes on in the next page, where `>` would lose it.
    const rows = await this.#database.sql`
      select * from ${this.#source} ${from} and (${this.#keySql}) <= (${sql.join(last)})
      order by ${this.#keySql} limit ${this.#size + 1}`;
    const keys = rows.map((row) => this.#keyOf(row));
    const tie = keys.find((key, index) => index > 0 && isSameKey(key, keys[index - 1] as Key));
    if (tie) throw this.#badKey(`two rows have ${itemToJson(tie)}`);
    return { rows: rows.slice(0, this.#size), keys, isLast: rows.length <= this.#size };
  }

  #keyOf(row: Row): Key {
    return this.#key.map((column) => row[column]);
  }

  #badKey(problem: string): BatchError {
    return new BatchError(
      "INVALID_KEY",
      `Cannot page through ${this.#name} by (${this.#key.join(", ")}): ${problem}. ` +
        "Use a key that is unique and never null, such as one that ends in the primary key.",
    );
  }
}

function isSameKey(a: Key, b: Key): boolean {
  return a.every(
    (value, index) => value === b[index] || (typeof value === "object" && isDeepStrictEqual(value, b[index])),
  );
}

class OpenTable<Item> implements OpenReader<Item, KeyPosition> {
  readonly #name: string;
  readonly #pages: Pages;
  #position: KeyPosition;
  #page: Page = { rows: [], keys: [], isLast: false };
  #next = 0;
  /** The page after this one, which is fetched while this one is worked on. */
  #ahead: Promise<Page> | undefined;

  constructor(name: string, pages: Pages, position: KeyPosition) {
    this.#name = name;
    this.#pages = pages;
    this.#position = position;
    this.#fetchAfter(position.after);
  }

  async read(limit: number): Promise<Batch<Item> | null> {
    if (this.#next === this.#page.rows.length) {
      if (!this.#ahead) return null;
      [this.#page, this.#next, this.#ahead] = [await this.#ahead, 0, undefined];
      if (!this.#page.isLast) this.#fetchAfter(this.#page.keys[this.#page.rows.length - 1]);
    }
    const { rows, keys } = this.#page;
    const start = this.#next;
    const records = rows.slice(start, start + limit);
    if (records.length === 0) return null;
    this.#next += records.length;
    this.#position = { ...this.#position, after: keys[this.#next - 1] };
    // The caller names the type of the table's rows.
    return {
      records: records as Item[],
      origin: (at) => ({ source: `${this.#name} ${itemToJson(keys[start + at])}` }),
    };
  }

  position(): KeyPosition {
    return this.#position;
  }

  async close(): Promise<void> {
    await settled(this.#ahead);
  }

  #fetchAfter(key: Key | undefined): void {
    const { last } = this.#position;
    this.#ahead = last && this.#pages.fetch(key, last);
    void settled(this.#ahead);
  }
}
