import type { Dialect } from "../database/dialect.ts";
import { sql, type Sql } from "../domain/sql.ts";
import type { Column } from "../domain/transaction.ts";
import { lengthOf, namesOf } from "./columns.ts";

/** The most rows in a statement that binds no arrays. Each row goes through a CASE of all, so the cost is quadratic. */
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
export function hasValues(dialect: Dialect, columns: readonly Column[], values: readonly unknown[]): Sql {
  return testsFor(dialect, columns)(values);
}

/** The same, for many rows. */
function testsFor(dialect: Dialect, columns: readonly Column[]): (values: Values) => Sql {
  const tests = columns.map((column, at) => {
    const [name, operand] = [sql.id(column.name), dialect.operandFor(column)];
    return (values: Values) => sql`${name} = ${operand(values[at])}`;
  });
  return (values) => allOf(tests.map((test) => test(values)));
}

export function allOf(conditions: readonly Sql[]): Sql {
  return conditions.length === 1 ? (conditions[0] as Sql) : sql.join(conditions, " and ");
}

/** Conditions, each for a statement of its own, that between them are true of the rows with these keys. */
export function matching(dialect: Dialect, key: readonly Column[], keys: readonly (readonly unknown[])[]): Sql[] {
  if (dialect.unnest) return [sql`(${namesOf(key)}) in (${dialect.unnest(key, keys.flat())})`];
  return inStatements(keys).map((some) => chooser(dialect, key, some).isOne);
}

/** Tells some rows of a table apart within one statement. */
export interface Chooser {
  /** True of any of the rows. */
  readonly isOne: Sql;
  /** An expression that is `results[n]` in the nth row. */
  readonly choose: (results: readonly unknown[]) => Sql;
}

/** Each of `rows` begins with its key. A key of one column is named just once, which the database takes much faster. */
export function chooser(dialect: Dialect, key: readonly Column[], rows: readonly Values[]): Chooser {
  const [only] = key;
  if (only && key.length === 1 && dialect.comparesInList(only)) {
    const [name, operand] = [sql.id(only.name), dialect.operandFor(only)];
    const keys = rows.map(([value]) => operand(value));
    return {
      isOne: sql`${name} in (${sql.join(keys)})`,
      choose: (results) => sql`case ${name}${cases(keys, results)}`,
    };
  }
  const tests = rows.map(testsFor(dialect, key));
  return { isOne: sql`(${sql.join(tests, " or ")})`, choose: (results) => sql`case${cases(tests, results)}` };
}

/** All that follows the subject of a CASE. */
function cases(whens: readonly unknown[], results: readonly unknown[]): Sql {
  const texts: string[] = [];
  const parts: unknown[] = [];
  for (const [n, when] of whens.entries()) {
    texts.push(" when ", " then ");
    parts.push(when, results[n]);
  }
  return sql([...texts, " end"], ...parts);
}
