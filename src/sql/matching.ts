import { unnested } from "../database/postgres/postgres-encoding.ts";
import { sql, type Sql } from "../domain/sql.ts";
import type { Column, DialectName } from "../domain/transaction.ts";
import { namesOf } from "./columns.ts";
import { operandsFor } from "./operand.ts";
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
  return testsFor(dialect, columns)(values);
}

/** The same, for many rows. */
export function testsFor(dialect: DialectName, columns: readonly Column[]): (values: Values) => Sql {
  const tests = columns.map((column, at) => {
    const [name, operand] = [sql.id(column.name), operandsFor(dialect, column)];
    return (values: Values) => sql`${name} = ${operand(values[at])}`;
  });
  const [only] = tests;
  if (only && tests.length === 1) return only;
  return (values) =>
    sql.join(
      tests.map((test) => test(values)),
      " and ",
    );
}

/** Conditions, each for a statement of its own, that between them are true of the rows with these keys. */
export function matching(dialect: DialectName, key: readonly Column[], keys: readonly (readonly unknown[])[]): Sql[] {
  if (dialect === "postgres") return [sql`(${namesOf(key)}) in (${unnested(key, keys.flat())})`];
  const [only] = key;
  if (only && key.length === 1) {
    const operand = operandsFor(dialect, only);
    return inStatements(keys).map(
      (some) => sql`${sql.id(only.name)} in (${sql.join(some.map(([value]) => operand(value)))})`,
    );
  }
  const test = testsFor(dialect, key);
  return inStatements(keys).map((some) => sql`(${sql.join(some.map(test), " or ")})`);
}
