import { kindOf } from "../../database/dialect.ts";
import { insertReturning } from "../../database/guarded-transaction.ts";
import { databaseErrorKind } from "../../domain/retry.ts";
import { sql, type Row } from "../../domain/sql.ts";
import type { Column, DatabaseReader, Table, Transaction } from "../../domain/transaction.ts";
import { ABSENT, type RowImage, type RowsEntry, type UndoRecord } from "../../domain/undo.ts";
import { BatchError, DatabaseError, JobDefinitionError, ValidationError } from "../../errors/errors.ts";
import { columnNamed, lengthOf } from "../columns.ts";
import { requireColumns, rowsBetween, sizeOf, valuesIn, withDistinctKeys, type Run } from "../item-rows.ts";
import { firstChild, referrersOf, type Referrer } from "./referrers.ts";
import { batchesOfRows, type Batch } from "./row-batches.ts";
import { hasTriggers, RowImages, type FoundRow } from "./row-images.ts";

/** An entry is undone in one transaction, and must fit a server's packet. */
export const ROWS_PER_ENTRY = 1000;
const CHARACTERS_PER_ENTRY = 1_000_000;

interface Change {
  readonly key: string;
  readonly before: RowImage | null;
  readonly after: number;
  /** The length of the row's texts before and after, both of which its undo has in memory. */
  readonly length: number;
}

/** An update or a delete. */
export interface KeyedWrite extends Batch {
  readonly mode: "update" | "delete";
  /** Whether the database keeps `by` unique. */
  readonly isUnique: boolean;
  readonly version: Column | undefined;
  /** Resolves to how many rows it has hit. */
  readonly write: (batch: Batch) => Promise<number>;
}

/** Writes to a table, and records in the same transaction what each row was before and what it has become. */
export class RowRecorder {
  readonly #record: UndoRecord;
  readonly #images: RowImages;
  readonly #referrers: readonly Referrer[];
  readonly #hasTriggers: boolean;
  /**
   * The key's one column, if inserts can be recorded without reading them back: their keys are known, and the stamp of
   * their transaction will tell whether anybody has written to them since. An `undo` function can give a row its values
   * back, but never its stamp.
   */
  readonly #stampedKey: Column | undefined;

  static async open(record: UndoRecord, database: DatabaseReader, name: string, table: Table): Promise<RowRecorder> {
    const images = await RowImages.open(database, name, table);
    const flaw = await images.dialect.replacesRows?.(database, name);
    if (flaw) throw new JobDefinitionError(`An undoable job cannot write to ${images.table.name}: ${flaw}.`);
    return new RowRecorder(record, images, await referrersOf(database, images), await hasTriggers(database, name));
  }

  private constructor(record: UndoRecord, images: RowImages, referrers: readonly Referrer[], triggers: boolean) {
    this.#record = record;
    this.#images = images;
    this.#referrers = referrers;
    this.#hasTriggers = triggers;
    this.#stampedKey = this.#stampableKey && !record.jobHasUndoFunction() ? this.#stampableKey : undefined;
  }

  /** The key by which any job may have stamped this table's rows. */
  get #stampableKey(): Column | undefined {
    const { dialect, key, table } = this.#images;
    const [only] = key;
    const isPlain = dialect.rowStamp && table.bulkLoadable && !this.#hasTriggers && key.length === 1;
    return isPlain && only && !only.generated && kindOf(dialect, only.type) === "integer" ? only : undefined;
  }

  /** What records items that have just been queued for insertion, if that needs no answer from the database. */
  stamping(
    chosen: ReadonlyMap<string, Column> | undefined,
  ): ((tx: Transaction, items: readonly object[]) => void) | undefined {
    const column = this.#stampedKey;
    if (!column || column.sequence !== undefined) return undefined;
    const isKey = (name: string): boolean =>
      (chosen ? chosen.get(name) : columnNamed(this.#images.table, name)) === column;
    let name = "";
    const keyOf = (item: Row): unknown =>
      item[name] ?? item[(name = [...(chosen?.keys() ?? Object.keys(item))].find(isKey) ?? "")];
    return (tx, items) => this.#addStamped(tx, column, (items as readonly Row[]).map(keyOf));
  }

  async insert(tx: Transaction, run: Run): Promise<void> {
    const images = this.#images;
    const { table, key } = images;
    const given = key.every((column) => run.columns.includes(column)) ? valuesIn(run, key) : undefined;
    // A null, or on MySQL a zero, asks the database for a key.
    const isKnown = given?.every((values) => values.every((value) => value !== null && value !== 0 && value !== "0"));
    let keys = given ?? [];
    if (isKnown && table.bulkLoadable && !this.#hasTriggers) {
      tx.insert(table, run.columns, run.values);
      const stamped = this.#stampedKey;
      if (stamped) return this.#addStamped(tx, stamped, keys.flat());
    } else {
      const returned = await insertReturning(tx, table, run.columns, run.values, images.textsOf(key));
      keys = returned.map((row) => images.keyValues(images.keyIn(row)));
    }
    const rows = await images.find(tx, key, keys);
    if (rows.length !== keys.length) {
      throw new BatchError(
        "UNDO_NOT_RECORDED",
        `A row that was inserted into ${table.name} is not found under its key, so no undo could take it back. ` +
          "See that the key is never null, and is stored as it is given.",
      );
    }
    this.#add(
      tx,
      rows.map((row) => ({ key: row.key, before: null, after: row.state, length: lengthOf(row.image) })),
    );
  }

  /**
   * Has `update` write the rows that are there, which are locked first, and inserts the others. An upsert of those
   * could hit a row that somebody has just added, and an undo would then delete it.
   */
  async upsert(tx: Transaction, by: readonly Column[], run: Run, update: (run: Run) => void): Promise<void> {
    requireColumns(run, by, this.#images.table);
    this.#refuseClearing(by, run);
    for (const part of withDistinctKeys(run, by)) await this.#upsertDistinct(tx, by, part, update);
  }

  async #upsertDistinct(tx: Transaction, by: readonly Column[], run: Run, update: (run: Run) => void): Promise<void> {
    const [values, size] = [valuesIn(run, by), sizeOf(run)];
    const before = await this.#lock(tx, by, values);
    const found = new Set(before.map(({ index }) => index));
    try {
      await tx.savepoint(async () => {
        if (found.size > 0) {
          update(rowsWhere(run, (index) => found.has(index)));
          this.#addChanges(
            tx,
            before,
            await this.#images.find(
              tx,
              by,
              values.filter((_, index) => found.has(index)),
            ),
          );
        }
        if (found.size < size)
          await this.insert(
            tx,
            rowsWhere(run, (index) => !found.has(index)),
          );
      });
    } catch (error) {
      // A row has just been added, or the items depend on their order. One by one, neither matters.
      if (databaseErrorKind(error) !== "data") throw error;
      if (size === 1 && (found.size > 0 || (await this.#lock(tx, by, values)).length === 0)) throw error;
      for (const part of [rowsBetween(run, 0, size >>> 1), rowsBetween(run, size >>> 1, size)]) {
        if (sizeOf(part) > 0) await this.#upsertDistinct(tx, by, part, update);
      }
    }
  }

  /** Records what a write does to the rows that its run's values in `by` stand for. It resolves to how many it has hit. */
  async change(tx: Transaction, change: KeyedWrite): Promise<number> {
    const { mode, by, run, isUnique, version } = change;
    const written = run.columns.filter((column) => column === version || (mode === "update" && !by.includes(column)));
    if (isUnique || written.some((column) => this.#images.key.includes(column))) return this.#changeAll(tx, change);
    let count = 0;
    for await (const batch of batchesOfRows(tx, this.#images, change, written))
      count += await this.#changeAll(tx, { ...change, ...batch });
    return count;
  }

  async #changeAll(tx: Transaction, { mode, by, run, write }: KeyedWrite): Promise<number> {
    const images = this.#images;
    const values = valuesIn(run, by);
    const before = await this.#lock(tx, by, values);
    if (mode === "delete") await this.#refuseCascade(tx, before);
    else this.#refuseClearing(by, run);
    const count = await write({ by, run });
    const after = distinct(await images.find(tx, by, values));
    // A row that somebody has added since the lock was taken may have been hit too. The chunk is then written again.
    if (after.length > before.length - (mode === "delete" ? count : 0) || count > before.length) {
      throw new DatabaseError(
        "conflict",
        undefined,
        `A row was added to ${images.table.name} while it was being written.`,
      );
    }
    // An undo goes backwards, and so puts one item's rows back in the table's order, in which they tend to refer to each other.
    this.#addChanges(
      tx,
      before.reverse().sort((a, b) => a.index - b.index),
      after,
    );
    return count;
  }

  async #lock(tx: Transaction, by: readonly Column[], values: readonly (readonly unknown[])[]): Promise<FoundRow[]> {
    const { table } = this.#images;
    const rows = distinct(await this.#images.find(tx, by, values, { locks: true }));
    if (!this.#stampableKey) return rows;
    const aliases = rows.map(({ key, state, stamp = 0 }) => ({
      table: table.name,
      key,
      state,
      standsFor: stamp,
    }));
    await this.#record.keepStamps(tx, aliases);
    return rows;
  }

  async #refuseCascade(tx: Transaction, rows: readonly FoundRow[]): Promise<void> {
    const images = this.#images;
    const child = await firstChild(
      tx,
      images,
      this.#referrers.filter(({ cascades }) => cascades),
      rows.map(({ key }) => key),
    );
    if (!child) return;
    throw new BatchError(
      "UNDO_NOT_RECORDED",
      `Deleting the row of ${images.name} with ${images.describe(child.parentKey)} would cascade to ${child.table}, ` +
        "and no undo could take that back. Delete or change those rows first, with a tableWriter of their own.",
    );
  }

  #refuseClearing(by: readonly Column[], run: Run): void {
    for (const { child, clearedBy } of this.#referrers) {
      const column = clearedBy.find((each) => run.columns.includes(each) && !by.includes(each));
      if (!column) continue;
      throw new BatchError(
        "UNDO_NOT_RECORDED",
        `A change of "${column.name}" in ${this.#images.name} would clear the rows of ${child.name} that refer to it, ` +
          "and no undo could take that back. Leave that column out of the items.",
      );
    }
  }

  /** A row whose key has changed counts as deleted, and as inserted under the new one. */
  #addChanges(tx: Transaction, before: readonly FoundRow[], after: readonly FoundRow[]): void {
    const now = new Map(after.map((row) => [row.key, row]));
    const changes: Change[] = [];
    for (const { key, image, state: earlier } of before) {
      const row = now.get(key);
      const [state, length] = [row?.state ?? ABSENT, lengthOf(image) + lengthOf(row?.image ?? [])];
      if (state !== earlier) changes.push({ key, before: image, after: state, length });
      now.delete(key);
    }
    for (const { key, state, image } of now.values())
      changes.push({ key, before: null, after: state, length: lengthOf(image) });
    this.#add(tx, changes);
  }

  #add(tx: Transaction, changes: readonly Change[]): void {
    let [start, length] = [0, 0];
    for (const [at, change] of changes.entries()) {
      length += change.length;
      if (at + 1 < changes.length && at + 1 - start < ROWS_PER_ENTRY && length < CHARACTERS_PER_ENTRY) continue;
      const some = changes.slice(start, at + 1);
      const images = some.map((each) => each.before);
      const entry = { ...this.#entryOf(some.map((each) => each.key)), after: some.map(({ after }) => after) };
      this.#record.addRows(tx, images.some(Boolean) ? { ...entry, before: images } : entry);
      [start, length] = [at + 1, 0];
    }
  }

  #addStamped(tx: Transaction, column: Column, values: readonly unknown[]): void {
    const { table, dialect } = this.#images;
    const keys = values.map((value) => (Number.isSafeInteger(value) ? (value as number) : integerText(value, column)));
    const stamp = sql`(select ${dialect.rowStamp} from ${sql.raw(table.name)} where ${sql.id(column.name)} = ${keys[0]})`;
    for (let at = 0; at < keys.length; at += ROWS_PER_ENTRY) {
      this.#record.addRows(tx, this.#entryOf(keys.slice(at, at + ROWS_PER_ENTRY)), stamp);
    }
  }

  #entryOf(keys: RowsEntry["keys"]): RowsEntry {
    const { name, key, columns } = this.#images;
    return {
      kind: "rows",
      table: name,
      key: key.map((each) => each.name),
      columns: columns.map((each) => each.name),
      keys,
    };
  }
}

/** An integer as the database spells it. */
function integerText(value: unknown, { name }: Column): string {
  const [, digits] = /^\s*\+?(-?\d+)(?:\.0*)?\s*$/.exec(String(value)) ?? [];
  if (digits === undefined)
    throw new ValidationError(`The item has no integer "${name}", by which an undo would find its row.`);
  return String(BigInt(digits));
}

/** Two items may stand for one row, if only the database knows that their keys are equal. */
function distinct(rows: readonly FoundRow[]): FoundRow[] {
  const seen = new Set<string>();
  return rows.filter(({ key }) => seen.size < seen.add(key).size);
}

function rowsWhere(run: Run, isWanted: (index: number) => boolean): Run {
  const [width, values] = [run.columns.length, [] as unknown[]];
  for (let index = 0; index < sizeOf(run); index++) {
    if (isWanted(index)) for (let at = 0; at < width; at++) values.push(run.values[index * width + at]);
  }
  return { ...run, values };
}
