import { Database } from "../../database/database.ts";
import { dialectOf, type Dialect } from "../../database/dialect.ts";
import { shortestFloat } from "../../database/values.ts";
import { itemToJson } from "../../domain/reject.ts";
import { sql, type Row, type Sql } from "../../domain/sql.ts";
import type { Column, DatabaseReader, Table } from "../../domain/transaction.ts";
import { BatchError, InputChangedError, JobDefinitionError } from "../../errors/errors.ts";
import {
  chosenColumns,
  findColumn,
  isUnique,
  itemMaker,
  primaryKey,
  uniqueKeys,
  type ColumnChoice,
} from "../columns.ts";
import { restrict, type PartitionOptions } from "../partitions/restriction.ts";
import { describeKey, KeyOrder, orderFlaw, type Key, type KeyPart } from "./key-order.ts";
import { queryRows, tableRows, type RowSource } from "./row-source.ts";

/** Rows that can be read in the order of a key. */
export interface KeyedSource extends Selection {
  readonly database: DatabaseReader;
  /** What to call it in messages. */
  readonly name: string;
  readonly order: KeyOrder;
  /** What follows FROM. It ends in a WHERE clause, to which conditions can be added with AND. */
  readonly from: Sql;
  /** The same, for the rows between two of its keys. It leaves out what these imply. */
  readonly fromBetween: Sql;
  /** The columns of the key that the database would allow to be null. */
  readonly nullable: readonly string[];
  /** Whether the database keeps the key unique. */
  readonly isUnique: boolean;
}

export interface KeyPosition {
  /** The key of the last row handed over. */
  readonly after: Key | undefined;
  /** The last key at the first start, if there was a row. Rows added beyond it are left for another instance. */
  readonly last: Key | undefined;
}

interface TableChoice extends PartitionOptions {
  readonly where?: Sql | undefined;
  readonly columns?: ColumnChoice | undefined;
}

/** A table by `key`, or by its primary key. A key that may repeat is made unique by adding the primary key to it. */
export async function tableSource(
  database: DatabaseReader,
  name: string,
  key: readonly KeyPart[] | undefined,
  choice: TableChoice,
): Promise<KeyedSource> {
  const rows = await tableRows(database, name, choice.where);
  const { table } = rows;
  const unique = await uniqueKeys(database, table);
  const given = (key ?? []).map((part) => findColumn(table, part.name));
  const added = isUnique(given, unique) ? [] : (primaryKey(unique) ?? []).filter((column) => !given.includes(column));
  const columns = [...given, ...added];
  if (columns.length === 0) {
    throw new JobDefinitionError(`${name} has no primary key. Name the columns to read it by, as in { key: ["id"] }.`);
  }
  const parts = columns.map((column, at) => ({
    name: column.name,
    column,
    descending: (key?.[at] ?? key?.at(-1))?.descending ?? false,
  }));
  await refuseUnordered(rows, parts);
  return {
    database,
    name,
    order: new KeyOrder(dialectOf(database), parts),
    ...selection(dialectOf(database), table, columns, choice.columns),
    ...(await restrict(rows, parts, choice)),
    nullable: columns.filter((column) => column.nullable).map((column) => column.name),
    isUnique: isUnique(columns, unique),
  };
}

/** A query by `key`. No catalogue describes it, so its key counts as nullable and not unique, and is checked. */
export async function querySource(
  database: DatabaseReader,
  query: Sql,
  key: readonly KeyPart[],
  choice: PartitionOptions,
): Promise<KeyedSource> {
  const rows = queryRows(database, query);
  const restricted = await restrict(rows, key, choice);
  await refuseUnordered({ ...rows, ...restricted }, key);
  return {
    database,
    name: rows.name,
    order: new KeyOrder(dialectOf(database), key),
    ...(await querySelection(rows)),
    ...restricted,
    nullable: key.map(({ name }) => name),
    isUnique: false,
  };
}

async function refuseUnordered(rows: RowSource, key: readonly KeyPart[]): Promise<void> {
  const flaw = await orderFlaw(rows, key);
  if (flaw === undefined) return;
  throw new JobDefinitionError(
    `Cannot page through ${rows.name} by ${flaw}. Use another key, or a queryReader without one.`,
  );
}

/** The position to start at. It refuses a key that is null or repeats, since paging by that would miss rows. */
export async function startOf(source: KeyedSource, position: KeyPosition | undefined): Promise<KeyPosition> {
  const { database, from, order } = source;
  if (position?.last && position.last.length !== order.parts.length) {
    throw new InputChangedError(
      `The primary key of ${source.name} has changed since this step began. ` +
        "Restore it, or run the job anew with a different identifying parameter.",
    );
  }
  // A row with a null key fails every comparison, so no page would hold it.
  for (const column of source.nullable) {
    const found = await database.sql`select 1 from ${from} and ${sql.id(column)} is null limit 1`;
    if (found.length > 0) throw badKey(source, `"${column}" is null in some row`);
  }
  const start = position ?? { after: undefined, last: await lastKey(source) };
  if (source.isUnique || !start.last) return start;
  // Only the database knows which keys are equal: to it, 'a' may be 'A', and 1.0 is 1.00.
  const [tie] = await database.sql`
    select ${order.columns} from ${from} and ${order.between(undefined, start.last)}
    group by ${order.columns} having count(*) > 1 limit 1`;
  if (tie) throw repeatedKey(source, order.keyOf(tie));
  return start;
}

async function lastKey(source: KeyedSource): Promise<Key | undefined> {
  const { database, from, order } = source;
  const [row] = await database.sql`select ${source.columns} from ${from} order by ${order.backwards} limit 1`;
  const absent = row && order.parts.find(({ name }) => !Object.hasOwn(row, name));
  if (absent) throw badKey(source, `it has no column "${absent.name}", only ${Object.keys(row).join(", ")}`);
  return row && storable(order.keyOf(row));
}

/** Copies binary values, each of which may be a view that would bring its whole buffer into the stored position. */
export function storable(key: Key): Key {
  return key.map((value) => (value instanceof Uint8Array ? Uint8Array.from(value) : value));
}

export function repeatedKey(source: KeyedSource, key: Key): BatchError {
  return badKey(source, `two rows have ${itemToJson(key)}`);
}

function badKey({ name, order }: KeyedSource, problem: string): BatchError {
  return new BatchError(
    "INVALID_KEY",
    `Cannot page through ${name} by (${describeKey(order.parts)}): ${problem}. ` +
      "Use a key that is unique and never null, such as the primary key, or a queryReader without a key.",
  );
}

interface Selection {
  /** The select list. It includes the key. */
  readonly columns: Sql;
  readonly toItem: (row: Row) => Row;
}

/** What to fetch of a table's rows, and how to make items of them. */
function selection(
  dialect: Dialect,
  table: Table,
  key: readonly Column[],
  choice: ColumnChoice | undefined,
): Selection {
  const chosen = choice && chosenColumns(table, choice);
  const fetched = chosen ? [...new Set([...chosen.values(), ...key])] : table.columns;
  const names = fetched.map(({ name }) => name);
  const floats = dialect.shortensFloats ? fetched.filter(({ type }) => type === "float").map(({ name }) => name) : [];
  const toItem = itemMaker(chosen);
  if (floats.length > 0) return withFloats(names, floats, toItem);
  return { columns: chosen ? sql.join(names.map((name) => sql.id(name))) : sql`*`, toItem };
}

/** The same for a query, whose columns are all fetched. */
async function querySelection({ database, from }: RowSource): Promise<Selection> {
  const columns = database instanceof Database ? await database.describe(sql`select * from ${from} limit 0`) : [];
  const names = columns.map(({ name }) => name);
  const floats = columns.filter(({ isShortened }) => isShortened).map(({ name }) => name);
  const toItem = itemMaker(undefined);
  return floats.length > 0 ? withFloats(names, floats, toItem) : { columns: sql`*`, toItem };
}

/** MySQL sends six digits of a float, which has up to nine. It sends all of a double's. */
function withFloats(names: readonly string[], floats: readonly string[], toItem: Selection["toItem"]): Selection {
  const list = names.map((name) => {
    const id = sql.id(name);
    return floats.includes(name) ? sql`cast(${id} as double) as ${id}` : id;
  });
  return {
    columns: sql.join(list),
    toItem(row) {
      for (const name of floats) if (typeof row[name] === "number") row[name] = shortestFloat(row[name]);
      return toItem(row);
    },
  };
}
