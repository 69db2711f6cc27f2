import type { Awaitable } from "../../runtime/awaitable.ts";
import { DataError, JobDefinitionError } from "../../errors/errors.ts";
import { itemToJson } from "../../domain/reject.ts";
import { sql, type Row } from "../../domain/sql.ts";
import type { Transaction } from "../../domain/transaction.ts";
import { hasValues } from "../matching.ts";
import { changeStatements, type Change } from "./change-rows.ts";
import { withDistinctKeys } from "./distinct-keys.ts";
import { requireColumns, rowsBetween, sizeOf, valuesIn, type Run } from "./item-rows.ts";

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

export interface CheckedChange extends Change {
  /** Whether the database keeps the key unique. Otherwise a count of rows says nothing about several items. */
  readonly isUnique: boolean;
  readonly ignoresMissing: boolean;
}

/** Makes an item anew from its row as it is now. It gives no run if the row is to be left alone. */
export type Redo = (current: Row, index: number) => Awaitable<Run | undefined>;

const MISCOUNT = new Error("Not every item changed one row.");

/** Updates or deletes a row for each item, with the result of doing so one by one. */
export async function changeRows(tx: Transaction, change: CheckedChange, run: Run, redo?: Redo): Promise<void> {
  requireColumns(run, change.version ? [...change.key, change.version] : change.key, change.table);
  for (const part of withDistinctKeys(run, change.key)) await changeAll(tx, change, part, redo);
}

/** A statement tells only how many rows it changed. If that is too few it is undone, and the run is halved. */
async function changeAll(tx: Transaction, change: CheckedChange, run: Run, redo: Redo | undefined): Promise<void> {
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

async function changeOne(tx: Transaction, change: CheckedChange, run: Run, redo: Redo | undefined): Promise<void> {
  if ((await countChanged(tx, change, run)) > 0) return;
  const { dialect, table, key, version } = change;
  const [values = []] = valuesIn(run, key);
  const which = `${key.map(({ name }, at) => `${name} ${itemToJson(values[at])}`).join(" and ")}`;
  // The lock keeps the row as it is until the commit, so that a second conflict cannot happen.
  const [current] = version
    ? await tx.sql`select * from ${sql.raw(table.name)} where ${hasValues(dialect, key, values)} ${dialect.forUpdate}`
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

async function countChanged(tx: Transaction, change: Change, run: Run): Promise<number> {
  let count = 0;
  for (const statement of changeStatements(change, run)) count += (await tx.sql`${statement}`).rowCount;
  return count;
}
