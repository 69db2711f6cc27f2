import { sql, type Row, type Sql } from "../../domain/sql.ts";
import type { Column, DialectName, Table } from "../../domain/transaction.ts";
import { chosenColumns, itemMaker, type ColumnChoice } from "../columns.ts";

export interface Selection {
  /** The select list. It includes the key. */
  readonly columns: Sql;
  readonly toItem: (row: Row) => Row;
}

/** What to fetch of a table's rows, and how to make items of them. */
export function selection(
  dialect: DialectName,
  table: Table,
  key: readonly Column[],
  choice: ColumnChoice | undefined,
): Selection {
  const chosen = choice && chosenColumns(table, choice);
  const fetched = chosen ? [...new Set([...chosen.values(), ...key])] : table.columns;
  const toItem = itemMaker(chosen);
  // MySQL sends six digits of a float, which has up to nine. It sends all of a double's.
  const floats = dialect === "mysql" ? fetched.filter(({ type }) => type === "float") : [];
  const list = fetched.map((column) => {
    const name = sql.id(column.name);
    return floats.includes(column) ? sql`cast(${name} as double) as ${name}` : name;
  });
  if (floats.length === 0) return { columns: chosen ? sql.join(list) : sql`*`, toItem };
  return {
    columns: sql.join(list),
    toItem(row) {
      for (const { name } of floats) if (typeof row[name] === "number") row[name] = shortest(row[name]);
      return toItem(row);
    },
  };
}

/** The number with the fewest digits that is stored as this float: 0.1, not 0.10000000149011612. */
function shortest(float: number): number {
  for (let digits = 6; digits <= 9; digits++) {
    const rounded = Number(float.toPrecision(digits));
    if (Math.fround(rounded) === float && Math.abs(rounded) <= MAX_FLOAT) return rounded;
  }
  return float;
}

/** The server refuses a larger number, even one that would round to this. */
const MAX_FLOAT = 3.4028234663852886e38;
