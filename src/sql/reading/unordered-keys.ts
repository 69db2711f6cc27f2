import { sql, type Sql } from "../../domain/sql.ts";
import { nameOf, type KeyPart } from "./key-order.ts";
import type { RowSource } from "./row-source.ts";

/** MySQL sorts these in one order and compares them in another, or gives back less than it stores. */
const UNORDERED = /^(enum|set|float|bit)\b/i;

/** Times, decimals, UUIDs and addresses. They come as text, but are none to the server, which may refuse to add to them. */
const NOT_TEXT = /^[\da-f]*[-:.][\da-fTZ:.-]*$/i;

/** Says why a key's order cannot be relied on, as in `"k": MySQL does not…`, or gives undefined if it can. */
export async function orderFlaw(rows: RowSource, key: readonly KeyPart[]): Promise<string | undefined> {
  if (rows.database.dialect !== "mysql") return undefined;
  for (const part of key) {
    const type = part.column ? UNORDERED.exec(part.column.type)?.[0] : await typeByValues(rows, nameOf(part));
    if (type) return `"${part.name}": MySQL does not compare ${type} as it sorts it`;
  }
  return undefined;
}

/** A query's types are in no catalogue. But a float or bit is unlike its own text, and an enum counts as its position. */
async function typeByValues({ database, from }: RowSource, column: Sql): Promise<string | undefined> {
  const [row] = await database.sql`select ${column} as value from ${from} and ${column} is not null limit 1`;
  if (!row) return undefined;
  const [type, isUnlike] =
    typeof row.value === "string" && !NOT_TEXT.test(row.value)
      ? ["enum or set", sql`${column} + 0 <> concat(${column}) + 0`]
      : ["float or bit", sql`${column} <> concat(${column})`];
  return (await database.sql`select 1 from ${from} and ${isUnlike} limit 1`).length > 0 ? type : undefined;
}
