import type { Dialect } from "../../database/dialect.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Column, Table } from "../../domain/transaction.ts";
import { chooser, inStatements } from "../matching.ts";
import { valuesIn, type Run } from "./item-rows.ts";

/** Which rows of which table a writer changes, and how. */
export interface Change {
  readonly dialect: Dialect;
  readonly table: Table;
  readonly mode: "update" | "delete";
  readonly key: readonly Column[];
  /** A row is changed only if this column still holds the item's value. */
  readonly version: Column | undefined;
}

/** The statements that update or delete the rows of a run, whose keys must all differ. */
export function changeStatements(change: Change, run: Run): Sql[] {
  const { table, key, version, mode } = change;
  const changed = mode === "delete" ? [] : run.columns.filter((column) => !key.includes(column) && column !== version);
  if (mode === "update" && changed.length === 0 && !version) {
    throw new JobDefinitionError(`The item has nothing to update in ${table.name} besides its key.`);
  }
  const rows = change.dialect.unnest?.(run.columns, run.values);
  return rows ? [joining(change, run, changed, rows)] : choosing(change, run, changed);
}

/** One statement, which joins the table to the rows. */
function joining(change: Change, run: Run, changed: readonly Column[], query: Sql): Sql {
  const { dialect, table, key, version } = change;
  // Names of our own, so that the table's need no prefix.
  const given = (column: Column): Sql => sql.raw(`batchwright_${run.columns.indexOf(column)}`);
  const rows = sql`(${query}) as batchwright_given (${sql.join(run.columns.map(given))})`;
  const tests = key.map((column) => sql`${sql.id(column.name)} = ${given(column)}`);
  if (version) tests.push(sql`${sql.id(version.name)} ${dialect.nullSafeEquals} ${given(version)}`);
  const condition = sql.join(tests, " and ");
  if (change.mode === "delete") return sql`delete from ${sql.raw(table.name)} using ${rows} where ${condition}`;
  return sql`update ${sql.raw(table.name)} set ${assignments(change, changed, given)} from ${rows} where ${condition}`;
}

/** Statements that choose each new value by the key. A joined list of values would lose the columns' collations. */
function choosing(change: Change, run: Run, changed: readonly Column[]): Sql[] {
  const { dialect, table, key, version } = change;
  const columns = [...key, ...changed, ...(version ? [version] : [])];
  return inStatements(valuesIn(run, columns)).map((rows) => {
    const { isOne, choose } = chooser(dialect, key, rows);
    const valueOf = (column: Column): Sql => {
      const [at, operand] = [columns.indexOf(column), dialect.operandFor(column)];
      return choose(rows.map((row) => operand(row[at])));
    };
    const hasVersion = version && versionTest(dialect, version);
    const condition = hasVersion ? sql`${isOne} and ${choose(rows.map((row) => hasVersion(row.at(-1))))}` : isOne;
    if (change.mode === "delete") return sql`delete from ${sql.raw(table.name)} where ${condition}`;
    return sql`update ${sql.raw(table.name)} set ${assignments(change, changed, valueOf)} where ${condition}`;
  });
}

function versionTest(dialect: Dialect, version: Column): (value: unknown) => Sql {
  const isSameAs = sql`${sql.id(version.name)} ${dialect.nullSafeEquals}`;
  const operand = dialect.operandFor(version);
  return (value) => sql`${isSameAs} ${operand(value)}`;
}

function assignments({ dialect, version }: Change, changed: readonly Column[], valueOf: (column: Column) => Sql): Sql {
  const all = changed.map((column) => sql`${sql.id(column.name)} = ${valueOf(column)}`);
  if (version) all.push(sql`${sql.id(version.name)} = ${nextVersion(dialect, version)}`);
  return sql.join(all);
}

/** A time moves on by a second at the least, so that it changes however coarse its column is. */
function nextVersion(dialect: Dialect, version: Column): Sql {
  if (!/time|date|text|char/i.test(version.type)) return sql`coalesce(${sql.id(version.name)}, 0) + 1`;
  const [now, least] = [dialect.clock(version, 0), dialect.timeIn(version, 1000)];
  return sql`case when ${least} > ${now} then ${least} else ${now} end`;
}
