import { dialectOf, type Dialect } from "../../database/dialect.ts";
import { sql, type Row, type Sql, type SqlTag } from "../../domain/sql.ts";
import type { Column, DatabaseReader, Table } from "../../domain/transaction.ts";
import type { RowImage, RowsEntry } from "../../domain/undo.ts";
import { BatchError, JobDefinitionError } from "../../errors/errors.ts";
import { digestOfTexts } from "../../values/text-digest.ts";
import { dataColumns, uniqueKeys } from "../columns.ts";
import { chooser, inStatements } from "../matching.ts";

type Values = readonly unknown[];

/** A row as it was found. */
export interface FoundRow {
  readonly key: string;
  /** The index of the values that it was found by. */
  readonly index: number;
  readonly image: RowImage;
  readonly state: number;
  /** Which transaction last wrote it, where the database tells. */
  readonly stamp: number | undefined;
}

export interface FindOptions {
  /** Keeps the rows as they are until the transaction ends. */
  readonly locks?: boolean;
}

const ORDINAL: Column = { name: "ordinal", type: "integer", nullable: false, generated: false };

/** Reads a table's rows as exact text, and tells them apart by a key that is never null. */
export class RowImages {
  readonly name: string;
  readonly table: Table;
  readonly dialect: Dialect;
  readonly key: readonly Column[];
  /** Those of an image. The key comes first, and what the database computes is left out. */
  readonly columns: readonly Column[];

  /** With an `entry`, the images begin with its columns. Those that the table has gained since come last. */
  static async open(database: DatabaseReader, name: string, table: Table, entry?: RowsEntry): Promise<RowImages> {
    const recorded = (names: readonly string[]): Column[] =>
      names.map((each) => {
        const column = table.columns.find((candidate) => candidate.name === each);
        if (column) return column;
        throw new BatchError(
          "UNDO_REFUSED",
          `${table.name} no longer has the column "${each}". Put it back, and undo again.`,
        );
      });
    const key = entry ? recorded(entry.key) : await identifyingKey(database, table);
    if (key) return new RowImages(name, table, dialectOf(database), key, recorded(entry?.columns ?? []));
    throw new JobDefinitionError(
      `An undo finds rows by their key, and ${table.name} has no primary key. Give it one, or write to it with ` +
        "sqlWriter in a step that has an `undo` function.",
    );
  }

  constructor(name: string, table: Table, dialect: Dialect, key: readonly Column[], first: readonly Column[] = []) {
    this.name = name;
    this.table = table;
    this.dialect = dialect;
    this.key = key;
    this.columns = [...new Set([...key, ...first, ...dataColumns(table).filter(({ generated }) => !generated)])];
  }

  /** The rows that have any of the `values` in the columns `by`, in the order of those. */
  async find(
    source: { sql: SqlTag },
    by: readonly Column[],
    values: readonly Values[],
    options: FindOptions = {},
  ): Promise<FoundRow[]> {
    if (values.length === 0) return [];
    const { dialect, columns } = this;
    const list = sql`${this.textsOf(columns)}${dialect.rowStamp ? sql`, ${dialect.rowStamp} as stamp` : sql``}`;
    const names = columns.map((_, at) => `t${at}`);
    const found: FoundRow[] = [];
    for (const query of this.selecting(list, by, values, options.locks)) {
      const rows = await source.sql`${query}`;
      for (const row of rows) {
        const image = names.map((each) => row[each] as string | null);
        const key = this.key.length === 1 ? (image[0] as string) : JSON.stringify(image.slice(0, this.key.length));
        found.push({
          key,
          index: Number(row.ordinal),
          image,
          state: stateOf(image),
          stamp: row.stamp as number | undefined,
        });
      }
    }
    return found.sort((a, b) => a.index - b.index);
  }

  /** The same, by the texts of their keys. */
  async withKeys(
    source: { sql: SqlTag },
    keys: readonly string[],
    options?: FindOptions,
  ): Promise<Map<string, FoundRow>> {
    const found = await this.find(
      source,
      this.key,
      keys.map((key) => this.keyValues(key)),
      options,
    );
    return new Map(found.map((row) => [keys[row.index] as string, row]));
  }

  /** Queries that between them give `list` for those rows, with each one's `ordinal`. */
  selecting(list: Sql, by: readonly Column[], values: readonly Values[], locks = false): Sql[] {
    const { dialect } = this;
    const table = sql.raw(this.table.name);
    if (dialect.unnest) {
      const given = by.map((_, at) => sql.raw(`batchwright_${at}`));
      const flat: unknown[] = [];
      for (const [index, row] of values.entries()) flat.push(...row, index);
      const tests = by.map(({ name }, at) => sql`${sql.id(name)} = ${given[at]}`);
      // A JOIN would hide the system column that the stamp is.
      return [
        sql`select ${list}, batchwright_ordinal as ordinal from ${table} as batchwright_row,
          (${dialect.unnest([...by, ORDINAL], flat)}) as batchwright_given (${sql.join(given)}, batchwright_ordinal)
          where ${sql.join(tests, " and ")} ${locks ? sql`${dialect.forUpdate} of batchwright_row` : sql``}`,
      ];
    }
    const locking = locks ? dialect.forUpdate : sql``;
    let index = 0;
    return inStatements(values).map((some) => {
      const { isOne, choose } = chooser(dialect, by, some);
      return sql`select ${list}, ${choose(some.map(() => index++))} as ordinal from ${table} where ${isOne} ${locking}`;
    });
  }

  /** A list for SELECT or RETURNING, whose names are `t0`, `t1` and so on. */
  textsOf(columns: readonly Column[], alias?: string): Sql {
    const textOf = (column: Column): Sql =>
      this.dialect.exactText(column, alias ? sql.id(alias, column.name) : sql.id(column.name));
    return sql.join(columns.map((column, at) => sql`${textOf(column)} as ${sql.raw(`t${at}`)}`));
  }

  /** The key of a row that begins with `textsOf(key)`. */
  keyIn(row: Row): string {
    return this.key.length === 1 ? String(row.t0) : JSON.stringify(this.key.map((_, at) => row[`t${at}`]));
  }

  keyValues(key: string): unknown[] {
    return this.valuesOf(this.#keyTexts(key));
  }

  valuesOf(image: RowImage): unknown[] {
    return image.map((text, at) =>
      text === null ? null : this.dialect.fromExactText(this.columns[at] as Column, text),
    );
  }

  /** As in `id = 7`. */
  describe(key: string): string {
    return this.#keyTexts(key)
      .map((text, at) => `${this.key[at]?.name} = ${this.dialect.shownText?.(text) ?? text}`)
      .join(" and ");
  }

  #keyTexts(key: string): string[] {
    return this.key.length === 1 ? [key] : (JSON.parse(key) as string[]);
  }
}

/** The primary key, or else a unique index without nulls. */
export async function identifyingKey(database: DatabaseReader, table: Table): Promise<readonly Column[] | undefined> {
  const keys = (await uniqueKeys(database, table)).filter(({ admitsTies }) => !admitsTies);
  return (
    keys.find(({ isPrimary }) => isPrimary) ?? keys.find(({ columns }) => columns.every(({ nullable }) => !nullable))
  )?.columns;
}

/** Nulls at the end do not count, so a column that has been added changes a row only once it has a value. */
export function stateOf(image: RowImage): number {
  let length = image.length;
  while (length > 0 && image[length - 1] === null) length--;
  return digestOfTexts(image, length);
}

/** Whether a write to the table is known to fire a trigger. */
export async function hasTriggers(database: DatabaseReader, name: string): Promise<boolean> {
  const bare = name.slice(name.lastIndexOf(".") + 1).toLowerCase();
  const definitions = await database.sql`${dialectOf(database).definitions(sql`${bare}`)}`;
  return definitions.some(({ kind, text }) => kind === "trigger" && text !== null);
}
