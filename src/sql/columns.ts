import { dialectOf, kindOf } from "../database/dialect.ts";
import { itemToJson } from "../domain/reject.ts";
import { sql, type Row, type Sql } from "../domain/sql.ts";
import type { Column, DatabaseReader, Table, ValueKind } from "../domain/transaction.ts";
import { DatabaseError, JobDefinitionError } from "../errors/errors.ts";
import type { LooseKind } from "../item/item-source.ts";

/** The column of that name or, as in SQL, of that name in another letter case. */
export function columnNamed({ columns }: Table, name: string): Column | undefined {
  return (
    columns.find((each) => each.name === name) ?? columns.find((each) => each.name.toLowerCase() === name.toLowerCase())
  );
}

/** The same, where there must be one. */
export function findColumn(table: Table, name: string): Column {
  const column = columnNamed(table, name);
  if (column) return column;
  const known = table.columns.map((each) => each.name).join(", ");
  throw new DatabaseError(
    "fatal",
    undefined,
    `Table ${table.name} has no column "${name}". Its columns are: ${known}.`,
  );
}

/** The columns with invisible ones too, but for the key that MySQL gives a table without one, which is no part of its data. */
export function dataColumns({ columns }: Table): Column[] {
  return columns.filter(({ name, invisible }) => !invisible || name !== "my_row_id");
}

/** The keys of an item that stand for columns of the same name, or an object from each key to its column. */
export type ColumnChoice = readonly string[] | Readonly<Record<string, string>>;

/** Each chosen key, with its column. */
export function chosenColumns(table: Table, choice: ColumnChoice): Map<string, Column> {
  const pairs: [string, string][] = Array.isArray(choice) ? choice.map((key) => [key, key]) : Object.entries(choice);
  if (pairs.length === 0) throw new JobDefinitionError(`\`columns\` names no column of ${table.name}.`);
  return new Map(pairs.map(([key, name]) => [key, findColumn(table, name)]));
}

/** The kind of each key of the items that are read from a table. */
export async function kindsOf(
  database: DatabaseReader,
  name: string,
  choice: ColumnChoice | undefined,
): Promise<Map<string, ValueKind>> {
  const table = await database.table(name);
  const columns = chosenColumns(table, choice ?? table.columns.map((column) => column.name));
  return new Map([...columns].map(([key, { type }]) => [key, kindOf(dialectOf(database), type)]));
}

/** The same, if the database lets a column hold values of other kinds too. */
export async function looseKindsOf(
  database: DatabaseReader,
  name: string,
  choice: ColumnChoice | undefined,
): Promise<Map<string, LooseKind> | undefined> {
  const dialect = dialectOf(database);
  if (!dialect.isLooselyTyped) return undefined;
  const table = await database.table(name);
  const columns = chosenColumns(table, choice ?? table.columns.map((column) => column.name));
  // What a view computes has no type either, but nothing is loaded back into it.
  const definitions = await database.sql`${dialect.definitions(sql`${name.toLowerCase()}`)}`;
  const isView = definitions.some(({ kind }) => kind === "view");
  return new Map(
    [...columns].map(([key, { type }]) => [
      key,
      !isView && /^(any)?$/i.test(type) ? "typeless" : kindOf(dialect, type),
    ]),
  );
}

/** Makes the item that holds the chosen columns of a row, or is the row if there is no choice. */
export function itemMaker(chosen: ReadonlyMap<string, Column> | undefined): (row: Row) => Row {
  if (!chosen) return (row) => row;
  const pairs = [...chosen].map(([key, { name }]) => ({ key, name }));
  const blank: Row = Object.fromEntries(pairs.map(({ key }) => [key, null]));
  return (row) => {
    const item = { ...blank };
    for (const { key, name } of pairs) item[key] = row[name];
    return item;
  };
}

/** The quoted names, with commas between them. */
export function namesOf(columns: readonly { readonly name: string }[]): Sql {
  return sql.join(columns.map(({ name }) => sql.id(name)));
}

/** Roughly how many characters a row's values take. */
export function lengthOf(values: readonly unknown[]): number {
  return values.reduce((sum: number, value) => {
    if (typeof value === "string" || value instanceof Uint8Array) return sum + value.length;
    return sum + (value && typeof value === "object" ? itemToJson(value).length : 8);
  }, 0);
}

/** Columns whose values the database keeps unique among all of a table's rows. */
interface UniqueKey {
  readonly columns: readonly Column[];
  readonly isPrimary: boolean;
  /** Whether its index has another collation, under which two values may differ that are equal in a query. */
  readonly admitsTies: boolean;
}

/** A table's primary key and unique indexes, without those that are partial or on expressions. A view has none. */
export async function uniqueKeys(database: DatabaseReader, table: Table): Promise<UniqueKey[]> {
  const parts = await dialectOf(database).indexedColumns(database, table);
  return [...new Set(parts.map(({ index }) => index))].flatMap((index) => {
    const own = parts.filter((part) => part.index === index);
    const columns = own.map(({ column }) => table.columns.find(({ name }) => name === column));
    if (!columns.every((column) => column !== undefined)) return [];
    return [{ columns, isPrimary: index === "PRIMARY", admitsTies: own.some((part) => part.admitsTies) }];
  });
}

/** Whether no two rows can have the same values in `columns`, nulls aside. */
export function isUnique(columns: readonly Column[], keys: readonly UniqueKey[]): boolean {
  return keys.some((key) => !key.admitsTies && key.columns.every((column) => columns.includes(column)));
}

export function primaryKey(keys: readonly UniqueKey[]): readonly Column[] | undefined {
  return keys.find((key) => key.isPrimary)?.columns;
}
