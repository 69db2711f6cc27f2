import { Database } from "../../database/database.ts";
import { dialectOf } from "../../database/dialect.ts";
import type { ResultColumn } from "../../database/driver.ts";
import { shortestFloat } from "../../database/values.ts";
import { itemToJson } from "../../domain/reject.ts";
import { sql, type Row, type Sql } from "../../domain/sql.ts";
import type { Column, DatabaseReader, Table } from "../../domain/transaction.ts";
import { BatchError, InputChangedError, JobDefinitionError } from "../../errors/errors.ts";
import { tolerateCredentials } from "../../secrets/references.ts";
import {
  chosenColumns,
  dataColumns,
  findColumn,
  isUnique,
  itemMaker,
  primaryKey,
  uniqueKeys,
  type ColumnChoice,
} from "../columns.ts";
import { restrict, usesPartition, type PartitionOptions } from "../partitions/restriction.ts";
import { describeKey, KeyOrder, orderFlaw, type Key, type KeyPart } from "./key-order.ts";
import { queryRows, tableRows, type RowSource } from "./row-source.ts";
import type { Binding } from "./source-binding.ts";

interface Selection {
  /** The select list. It includes the key. */
  readonly columns: Sql;
  readonly toItem: (row: Row) => Row;
}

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
  /** The same, without the `partition` option. */
  readonly undivided: Sql;
  /** The columns of the key that the database would allow to be null. */
  readonly nullable: readonly string[];
  /** Whether the database keeps the key unique. */
  readonly isUnique: boolean;
  /** The columns by which a row is known: its table's primary key, or else the key that it is read by. */
  readonly identifying: readonly string[];
  /** Whether other partitions read other rows of the same table, so that a row may pass from one to another. */
  readonly isShared: boolean;
}

export interface KeyPosition {
  /** The key of the last row handed over. */
  readonly after: Key | undefined;
  /** The last key at the first start, if there was a row. Rows added beyond it are left for another instance. */
  readonly last: Key | undefined;
  readonly binding?: Binding | undefined;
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
  const dialect = dialectOf(database);
  const named = choice.columns ?? withInvisibleColumns(table);
  const chosen = named && chosenColumns(table, named);
  const primary = primaryKey(unique);
  const identifying = primary?.every((column) => !column.nullable || columns.includes(column)) ? primary : columns;
  const fetched = (chosen ? [...new Set([...chosen.values(), ...columns, ...identifying])] : table.columns).map(
    (column) => ({
      name: column.name,
      isShortened: column.type === "float" && dialect.shortensFloats === true,
    }),
  );
  return {
    database,
    name,
    order: new KeyOrder(dialect, parts),
    ...selection(fetched, chosen),
    ...(await restrict(rows, parts, choice)),
    undivided: rows.from,
    nullable: columns.filter((column) => column.nullable).map((column) => column.name),
    isUnique: isUnique(columns, unique),
    identifying: identifying.map((column) => column.name),
    isShared: isUnique(identifying, unique) && usesPartition(choice),
  };
}

/** All the columns, if `select *` would leave some out. */
function withInvisibleColumns(table: Table): ColumnChoice | undefined {
  return table.columns.some(({ invisible }) => invisible) ? dataColumns(table).map(({ name }) => name) : undefined;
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
    ...selection(database instanceof Database ? await database.describe(sql`select * from ${rows.from} limit 0`) : []),
    ...restricted,
    undivided: rows.from,
    nullable: key.map(({ name }) => name),
    isUnique: false,
    identifying: key.map(({ name }) => name),
    isShared: false,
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

/**
 * Copies binary values, each of which may be a view that would bring its whole buffer into the stored position. A text
 * is a record's data, however much it looks like a credential.
 */
export function storable(key: Key): Key {
  for (const value of key) if (typeof value === "string") tolerateCredentials(value);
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

/** The select list and the making of items. MySQL sends six of a float's nine digits, so floats come as doubles. */
function selection(fetched: readonly ResultColumn[], chosen?: ReadonlyMap<string, Column>): Selection {
  const toItem = itemMaker(chosen);
  const floats = fetched.filter(({ isShortened }) => isShortened).map(({ name }) => name);
  const list = fetched.map(({ name, isShortened }) =>
    isShortened ? sql`cast(${sql.id(name)} as double) as ${sql.id(name)}` : sql.id(name),
  );
  if (floats.length === 0) return { columns: chosen ? sql.join(list) : sql`*`, toItem };
  return {
    columns: sql.join(list),
    toItem(row) {
      for (const name of floats) if (typeof row[name] === "number") row[name] = shortestFloat(row[name]);
      return toItem(row);
    },
  };
}
