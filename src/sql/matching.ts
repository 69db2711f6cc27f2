import { unnested } from "../database/postgres/postgres-encoding.ts";
import { sql, type Sql } from "../domain/sql.ts";
import type { Column, DialectName } from "../domain/transaction.ts";
import { namesOf } from "./columns.ts";
import { operand } from "./operand.ts";
import { lengthOf } from "./row-length.ts";

/** The databases that take no arrays are given this many rows in a statement, each of which is tested against all. */
const MAX_ROWS = 100;
/** In characters, counting a hundred more for each value. It is well within MySQL's packet and SQLite's variables. */
const MAX_WEIGHT = 400_000;

type Values = readonly unknown[];

export function inStatements(rows: readonly Values[]): Values[][] {
  const groups: Values[][] = [];
  let [group, weight]: [Values[], number] = [[], Infinity];
  for (const row of rows) {
    const more = 100 * row.length + lengthOf(row);
    if (group.length === MAX_ROWS || weight + more > MAX_WEIGHT) {
      groups.push((group = []));
      weight = 0;
    }
    group.push(row);
    weight += more;
  }
  return groups;
}

/** True of a row that has `values` in `columns`. A null matches nothing. */
export function hasValues(dialect: DialectName, columns: readonly Column[], values: readonly unknown[]): Sql {
  const tests = columns.map((column, at) => sql`${sql.id(column.name)} = ${operand(dialect, column, values[at])}`);
  return sql.join(tests, " and ");
}

/** Conditions, each for a statement of its own, that between them are true of the rows with these keys. */
export function matching(dialect: DialectName, key: readonly Column[], keys: readonly (readonly unknown[])[]): Sql[] {
  if (dialect === "postgres") return [sql`(${namesOf(key)}) in (${unnested(key, keys.flat())})`];
  const [only] = key;
  return inStatements(keys).map((some) =>
    only && key.length === 1
      ? sql`${sql.id(only.name)} in (${sql.join(some.map(([value]) => operand(dialect, only, value)))})`
      : sql`(${sql.join(
          some.map((values) => hasValues(dialect, key, values)),
          " or ",
        )})`,
  );
}
