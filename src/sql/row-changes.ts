import type { Dialect } from "../database/dialect.ts";
import { itemToJson } from "../domain/reject.ts";
import { sql, type Row, type Sql } from "../domain/sql.ts";
import type { Column, Table, Transaction } from "../domain/transaction.ts";
import { DataError, JobDefinitionError } from "../errors/errors.ts";
import type { Awaitable } from "../runtime/awaitable.ts";
import { dataColumns, namesOf } from "./columns.ts";
import { requireColumns, rowsBetween, sizeOf, valuesIn, withDistinctKeys, type Run } from "./item-rows.ts";
import { chooser, hasValues, inStatements } from "./matching.ts";
import type { Batch } from "./undo/row-batches.ts";
import type { RowRecorder } from "./undo/row-recorder.ts";

/** The row that an item was made from has been changed or deleted since it was read. It may be skipped. */
export class OptimisticLockError extends DataError {
  constructor(message: string) {
    super("OPTIMISTIC_LOCK_FAILED", message);
  }
}

/** There is no row for an item to update. It may be skipped. */
export class RowNotFoundError extends DataError {
  constructor(message: string) {
    super("ROW_NOT_FOUND", message);
  }
}

/** Which rows of which table a writer changes, and how. */
export interface Change {
  readonly dialect: Dialect;
  readonly table: Table;
  readonly mode: "update" | "delete";
  readonly key: readonly Column[];
  /** A row is changed only if this column still holds the item's value. */
  readonly version: Column | undefined;
  /** Whether the database keeps the key unique. Otherwise a count of rows says nothing about several items. */
  readonly isUnique: boolean;
  readonly ignoresMissing: boolean;
  readonly recorder: RowRecorder | undefined;
}

/** All that its statements depend on. */
type ChangeForm = Pick<Change, "dialect" | "table" | "mode" | "key" | "version">;

/** Makes an item anew from its row as it is now. It gives no run if the row is to be left alone. */
export type Redo = (current: Row, index: number) => Awaitable<Run | undefined>;

const MISCOUNT = new Error("Not every item changed one row.");

/** Updates or deletes a row for each item, with the result of doing so one by one. */
export async function changeRows(tx: Transaction, change: Change, run: Run, redo?: Redo): Promise<void> {
  requireColumns(run, change.version ? [...change.key, change.version] : change.key, change.table);
  for (const part of withDistinctKeys(run, change.key)) await changeAll(tx, change, part, redo);
}

/** A statement tells only how many rows it changed. If that is too few it is undone, and the run is halved. */
async function changeAll(tx: Transaction, change: Change, run: Run, redo: Redo | undefined): Promise<void> {
  const size = sizeOf(run);
  if (size === 1) return changeOne(tx, change, run, redo);
  const tryAll = async (): Promise<void> => {
    if ((await countChanged(tx, change, run)) !== size) throw MISCOUNT;
  };
  try {
    if (change.isUnique) return await tx.savepoint(tryAll);
  } catch (error) {
    if (error !== MISCOUNT) throw error;
  }
  await changeAll(tx, change, rowsBetween(run, 0, size >>> 1), redo);
  await changeAll(tx, change, rowsBetween(run, size >>> 1, size), redo);
}

async function changeOne(tx: Transaction, change: Change, run: Run, redo: Redo | undefined): Promise<void> {
  if ((await countChanged(tx, change, run)) > 0) return;
  const { dialect, table, key, version } = change;
  const [values = []] = valuesIn(run, key);
  const which = `${key.map(({ name }, at) => `${name} ${itemToJson(values[at])}`).join(" and ")}`;
  // The lock keeps the row as it is until the commit, so that a second conflict cannot happen.
  const all = namesOf([...new Set([...dataColumns(table), ...key])]);
  const [current] = version
    ? await tx.sql`select ${all} from ${sql.raw(table.name)} where ${hasValues(dialect, key, values)} ${dialect.forUpdate}`
    : [];
  if (!current || !version) {
    if (change.ignoresMissing) return;
    if (version)
      throw new OptimisticLockError(`The row of ${table.name} with ${which} has been deleted since it was read.`);
    throw new RowNotFoundError(`${table.name} has no row with ${which} to update.`);
  }
  const [read, now] = [valuesIn(run, [version])[0]?.[0], current[version.name]].map(itemToJson);
  if (!redo) {
    throw new OptimisticLockError(
      `The row of ${table.name} with ${which} has changed since it was read: its ${version.name} was ${read}, and is ${now}.`,
    );
  }
  const again = await redo(current, run.first);
  if (!again) return;
  requireColumns(again, [...key, version], table);
  if ((await countChanged(tx, change, again)) > 0) return;
  throw new JobDefinitionError(
    `onConflict must return an item with the key and the ${version.name} of the current row.`,
  );
}

export function countChanged(tx: Transaction, change: Change, run: Run): Promise<number> {
  const write = async ({ by, run: rows }: Batch): Promise<number> => {
    let count = 0;
    for (const statement of changeStatements({ ...change, key: by }, rows))
      count += (await tx.sql`${statement}`).rowCount;
    return count;
  };
  const { recorder, mode, key: by, isUnique: isByUnique, version } = change;
  return recorder?.change(tx, { mode, by, run, isUnique: isByUnique, version, write }) ?? write({ by, run });
}

/** The statements that update or delete the rows of a run, whose keys must all differ. */
export function changeStatements(change: ChangeForm, run: Run): Sql[] {
  const { table, key, version, mode } = change;
  const changed = mode === "delete" ? [] : run.columns.filter((column) => !key.includes(column) && column !== version);
  if (mode === "update" && changed.length === 0 && !version) {
    throw new JobDefinitionError(`The item has nothing to update in ${table.name} besides its key.`);
  }
  const rows = change.dialect.unnest?.(run.columns, run.values);
  return rows ? [joining(change, run, changed, rows)] : choosing(change, run, changed);
}

/** One statement, which joins the table to the rows. */
function joining(change: ChangeForm, run: Run, changed: readonly Column[], query: Sql): Sql {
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
function choosing(change: ChangeForm, run: Run, changed: readonly Column[]): Sql[] {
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

function assignments(
  { dialect, version }: ChangeForm,
  changed: readonly Column[],
  valueOf: (column: Column) => Sql,
): Sql {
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
