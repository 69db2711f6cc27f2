import { unguarded } from "../../database/guarded-transaction.ts";
import { databaseErrorKind } from "../../domain/retry.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { DatabaseReader, Transaction } from "../../domain/transaction.ts";
import {
  ABSENT,
  UndoConflictError,
  type RowAlias,
  type RowImage,
  type RowsEntry,
  type UndoConflict,
} from "../../domain/undo.ts";
import { messageOf } from "../../errors/errors.ts";
import type { UndoLog } from "../../repository/undo/undo-log.ts";
import { namesOf } from "../columns.ts";
import { inStatements, matching } from "../matching.ts";
import { changeStatements } from "../row-changes.ts";
import { firstChild, referrersOf, type Referrer } from "./referrers.ts";
import { RowImages, stateOf } from "./row-images.ts";

/** What a write did to one row. */
export interface RowChange {
  readonly key: string;
  readonly before: RowImage | null;
  readonly after: number;
}

/** The changes of an entry, in the order in which they are undone. */
export function changesIn({ keys, before, after }: RowsEntry, stamp: number | null): RowChange[] {
  // No row has the stamp 1, which stands in for one that could not be read.
  return keys
    .map((key, at) => ({ key: String(key), before: before?.[at] ?? null, after: after?.[at] ?? stamp ?? 1 }))
    .reverse();
}

const MISCOUNT = new Error("Not every row still has its stamp.");

/** Opens each table of a log once for every list of columns that it has been recorded with. */
export function tablesOf(log: UndoLog): (entry: RowsEntry) => Promise<RecordedTable> {
  const opened = new Map<string, RecordedTable>();
  return async (entry) => {
    const shape = JSON.stringify([entry.table, entry.key, entry.columns]);
    const table = opened.get(shape) ?? (await RecordedTable.open(log, entry));
    opened.set(shape, table);
    return table;
  };
}

/** A table as an undo sees it: it tells which rows are still as they were left, and puts those back. */
export class RecordedTable {
  readonly images: RowImages;
  readonly referrers: readonly Referrer[];
  readonly #log: UndoLog;
  /** How many columns the recorded images have. */
  readonly #width: number;

  static async open(log: UndoLog, entry: RowsEntry): Promise<RecordedTable> {
    const { database } = log.target;
    const images = await RowImages.open(database, entry.table, await database.table(entry.table), entry);
    return new RecordedTable(log, images, await referrersOf(database, images), entry.columns.length);
  }

  private constructor(log: UndoLog, images: RowImages, referrers: readonly Referrer[], width: number) {
    this.images = images;
    this.referrers = referrers;
    this.#log = log;
    this.#width = width;
  }

  /**
   * The rows that are no longer as the changes left them, by key. With `tx` the rows are locked, so the answer holds.
   * A preview gives the state that it has `assumed` for each row which a later change has been through.
   */
  async conflicts(
    changes: readonly RowChange[],
    tx?: Transaction,
    assumed?: (key: string) => number | undefined,
  ): Promise<Map<string, UndoConflict>> {
    if (changes.length === 0) return new Map();
    const { name } = this.images.table;
    const source: Pick<DatabaseReader, "sql"> = tx ?? this.#log.target.database;
    const keys = changes.map(({ key }) => key);
    const unread = assumed ? keys.filter((key) => assumed(key) === undefined) : keys;
    const rows = await this.images.withKeys(source, unread, { locks: !!tx });
    const differing = changes.flatMap((change) => {
      const row = rows.get(change.key);
      const state = row?.state ?? assumed?.(change.key) ?? ABSENT;
      return state === change.after || row?.stamp === change.after ? [] : [{ ...change, state }];
    });
    const aliases = await this.#log.aliasesOf(
      name,
      differing.map(({ key }) => key),
      tx,
    );
    const skipped = await this.#log.skippedAmong(name, keys, tx);

    const conflicts = new Map([...skipped].map((key) => [key, this.conflict(key, "has been changed since")]));
    for (const { key, state, after } of differing) {
      if (standsFor(state, after, aliases.get(key) ?? [])) continue;
      const what = state === ABSENT ? "deleted" : after === ABSENT ? "inserted again" : "changed";
      conflicts.set(key, this.conflict(key, `has been ${what} since`));
    }
    return conflicts;
  }

  /** True of those rows that are still as one transaction has inserted them, if the changes go by its stamp. */
  async #stampedAmong(changes: readonly RowChange[], tx?: Transaction): Promise<Sql | undefined> {
    const { dialect, table, key } = this.images;
    const stamp = changes[0]?.after ?? ABSENT;
    if (stamp === ABSENT || stamp >= 2 ** 32) return undefined;
    const keys = changes.map((change) => change.key);
    if ((await this.#log.skippedAmong(table.name, keys, tx)).size > 0) return undefined;
    // Such a table has a key of one integer column. In a subquery, the planner does not estimate each of the keys.
    return sql`${namesOf(key)} = any((select ${`{${keys.join()}}`}::bigint[])::bigint[]) and ${dialect.rowStamp} = ${stamp}`;
  }

  /** Whether one count shows that nothing has written to any of the rows since they were inserted. */
  async areUntouched(changes: readonly RowChange[]): Promise<boolean> {
    const isStamped = await this.#stampedAmong(changes);
    if (!isStamped) return false;
    const [rows] = await this.#log.target.database.sql`
      select count(*) as count from ${sql.raw(this.images.table.name)} where ${isStamped}`;
    return rows?.count === changes.length;
  }

  /** Checks and deletes inserted rows in one statement. Unless that hits them all, it changes nothing and resolves to false. */
  async #deleteAllStamped(tx: Transaction, changes: readonly RowChange[]): Promise<boolean> {
    const { name } = this.images.table;
    const isStamped = this.referrers.length === 0 && (await this.#stampedAmong(changes, tx));
    if (!isStamped) return false;
    const deleteAll = async (): Promise<true> => {
      if ((await tx.sql`delete from ${sql.raw(name)} where ${isStamped}`).rowCount === changes.length) return true;
      throw MISCOUNT;
    };
    return tx.savepoint(deleteAll).catch((error: unknown) => {
      if (error === MISCOUNT) return false;
      throw error;
    });
  }

  conflict(key: string, reason: string): UndoConflict {
    return { place: this.images.name, key: this.images.describe(key), reason };
  }

  /** Puts the rows back, with the result of doing so one by one. It throws at the first conflict. */
  async revert(tx: Transaction, changes: readonly RowChange[]): Promise<void> {
    if (await this.#deleteAllStamped(tx, changes)) return;
    const [conflict] = (await this.conflicts(changes, tx)).values();
    if (conflict) throw new UndoConflictError(conflict);
    await this.#revertOrHalve(tx, changes);
  }

  /** Rows may depend on their order, through a unique index or a foreign key. */
  async #revertOrHalve(tx: Transaction, changes: readonly RowChange[]): Promise<void> {
    try {
      await tx.savepoint(() => this.#revertAll(tx, changes));
    } catch (error) {
      const isRefusal = databaseErrorKind(error) === "data";
      if (!isRefusal && !(error instanceof UndoConflictError)) throw error;
      if (changes.length === 1) {
        const refused = this.conflict(changes[0]?.key ?? "", `cannot be put back: ${messageOf(error)}`);
        throw isRefusal ? new UndoConflictError(refused, error) : error;
      }
      await this.#revertOrHalve(tx, changes.slice(0, changes.length >>> 1));
      await this.#revertOrHalve(tx, changes.slice(changes.length >>> 1));
    }
  }

  async #revertAll(tx: Transaction, changes: readonly RowChange[]): Promise<void> {
    const { dialect, table, key } = this.images;
    const inserted = changes.filter(({ before }) => !before).map((change) => change.key);
    const restored = changes.filter((change): change is RowChange & { before: RowImage } => change.before !== null);
    const valuesOf = (wasDeleted: boolean): unknown[][] =>
      restored
        .filter(({ after }) => (after === ABSENT) === wasDeleted)
        .map(({ before }) => this.images.valuesOf(before));
    const columns = this.images.columns.slice(0, this.#width);

    if (inserted.length > 0) {
      // A cascade would take somebody else's rows with these.
      const child = await firstChild(tx, this.images, this.referrers, inserted);
      if (child) throw new UndoConflictError(this.conflict(child.parentKey, referredToBy(child.table, child.key)));
      let count = 0;
      for (const isOne of matching(
        dialect,
        key,
        inserted.map((each) => this.images.keyValues(each)),
      )) {
        count += (await tx.sql`delete from ${sql.raw(table.name)} where ${isOne}`).rowCount;
      }
      // A trigger may have turned the delete into something else. A cascade among these rows lowers the count too.
      const [left] = count < inserted.length ? (await this.images.withKeys(tx, inserted)).keys() : [];
      if (left !== undefined) throw new UndoConflictError(this.conflict(left, "is still there after it was deleted"));
    }
    await this.#update(tx, valuesOf(false));
    const deleted = valuesOf(true);
    if (deleted.length > 0) {
      const written = columns.flatMap((column, at) => (column.generated ? [] : [at]));
      this.#insert(tx, written, deleted);
    }
    // At the commit, a deferred constraint would fail the undo without telling which row to skip.
    unguarded(tx).queue(this.#log.target.database.driver.checkDeferred);
    await this.#checkRestored(tx, restored);
  }

  async #update(tx: Transaction, rows: readonly unknown[][]): Promise<void> {
    if (rows.length === 0) return;
    const { dialect, table, key } = this.images;
    const all = this.images.columns.slice(0, this.#width);
    // The database refuses any update of an identity column, even to the value that it has.
    const isWritten = all.map((column) => key.includes(column) || !column.isAlwaysIdentity);
    const run = {
      columns: all.filter((_, at) => isWritten[at]),
      values: rows.flatMap((row) => row.filter((_, at) => isWritten[at])),
      first: 0,
    };
    for (const statement of changeStatements({ dialect, table, mode: "update", key, version: undefined }, run)) {
      await tx.sql`${statement}`;
    }
  }

  #insert(tx: Transaction, written: readonly number[], rows: readonly unknown[][]): void {
    const { dialect, table } = this.images;
    const columns = this.images.columns.filter((_, at) => written.includes(at));
    const narrowed = rows.map((row) => written.map((at) => row[at]));
    if (dialect.unnest) return tx.insert(table, columns, narrowed.flat());
    const operands = columns.map((column) => dialect.operandFor(column));
    for (const some of inStatements(narrowed)) {
      const lists = some.map((row) => sql`(${sql.join(operands.map((operand, at) => operand(row[at])))})`);
      tx.defer(sql`insert into ${sql.raw(table.name)} (${namesOf(columns)}) values ${sql.join(lists)}`);
    }
  }

  /** A trigger may have changed what was put back, as by setting a time. An earlier entry must not take that for a conflict. */
  async #checkRestored(tx: Transaction, restored: readonly { key: string; before: RowImage }[]): Promise<void> {
    const rows = await this.images.withKeys(
      tx,
      restored.map(({ key }) => key),
    );
    const aliases = restored.map(({ key, before }): RowAlias => {
      const row = rows.get(key);
      if (!row) throw new UndoConflictError(this.conflict(key, "is not there after it was put back"));
      return { table: this.images.table.name, key, state: row.state, standsFor: stateOf(before) };
    });
    this.#log.addAliases(
      tx,
      aliases.filter((alias) => alias.state !== alias.standsFor),
    );
  }
}

export function referredToBy(table: string, key: string): string {
  return `is referred to by the row of ${table} with ${key}`;
}

/** Whether a chain of aliases leads from one state to the other. */
function standsFor(state: number, wanted: number, aliases: readonly RowAlias[]): boolean {
  const reached = new Set([state]);
  for (const each of reached) for (const alias of aliases) if (alias.state === each) reached.add(alias.standsFor);
  return reached.has(wanted);
}
