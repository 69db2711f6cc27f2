import { Database } from "../../database/database.ts";
import type { Dialect } from "../../database/dialect.ts";
import { shortestFloat } from "../../database/values.ts";
import { sql, type Row, type Sql } from "../../domain/sql.ts";
import type { Column, Table } from "../../domain/transaction.ts";
import { chosenColumns, itemMaker, type ColumnChoice } from "../columns.ts";
import type { RowSource } from "./row-source.ts";

export interface Selection {
  /** The select list. It includes the key. */
  readonly columns: Sql;
  readonly toItem: (row: Row) => Row;
}

/** What to fetch of a table's rows, and how to make items of them. */
export function selection(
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
export async function querySelection({ database, from }: RowSource): Promise<Selection> {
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
