import { dialectOf } from "../../database/dialect.ts";
import { unguarded } from "../../database/guarded-transaction.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Transaction } from "../../domain/transaction.ts";
import { ABSENT, type RowAlias, type UndoEntry } from "../../domain/undo.ts";
import { groupBy } from "../../values/group-by.ts";
import type { Target } from "../business-databases.ts";
import type { Queryable } from "../job-repository.ts";
import { batchesOf } from "../rows.ts";
import { addAliases, fileKey, rowKey } from "./step-record.ts";

export interface StoredEntry {
  readonly id: number;
  readonly owner: string;
  readonly visit: string;
  readonly stamp: number | null;
  readonly entry: UndoEntry;
}

/** Later than any entry. */
export const END = Number.MAX_SAFE_INTEGER;

/** What an instance and those that belong to it have recorded in one database. An entry is deleted as it is undone. */
export class UndoLog {
  readonly target: Target;
  /** The first is that of the instance itself. */
  readonly #owners: readonly string[];
  readonly #isOwn: Sql;
  /** Whether any row has been skipped, once that has been asked. */
  #hasSkipped: boolean | undefined;

  constructor(target: Target, owners: readonly string[]) {
    this.target = target;
    this.#owners = owners;
    this.#isOwn = sql`owner_key in (${sql.join(owners)})`;
  }

  /** The id of a visit's first entry, or {@link END} if it has none. */
  async startOf(visit: string): Promise<number> {
    const [first] = await this.target.database.query<{ id: number | null }>(sql`
      select min(undo_entry_id + 0) as id from ${this.target.tables.undoEntry} where visit_key = ${visit}`);
    return first?.id ?? END;
  }

  async countRows(): Promise<number> {
    const [all] = await this.target.database.query(sql`
      select coalesce(sum(row_count), 0) as total from ${this.target.tables.undoEntry} where ${this.#isOwn}`);
    return Number(all?.total);
  }

  /** The entries from the id `start` up to but not including `end`, newest first. One is in memory at a time. */
  async *newestFirst(start = 0, end = END): AsyncGenerator<StoredEntry, void> {
    const { database, tables } = this.target;
    for (let below = end; ;) {
      const ids = await database.query<{ id: number }>(sql`
        select undo_entry_id as id from ${tables.undoEntry}
        where ${this.#isOwn} and undo_entry_id >= ${start} and undo_entry_id < ${below}
        order by undo_entry_id desc limit 1000`);
      if (ids.length === 0) return;
      for (const { id } of ids) {
        const [row] = await database.query<Omit<StoredEntry, "entry"> & { content: string }>(sql`
          select undo_entry_id as id, owner_key as owner, visit_key as visit, stamp as stamp, content as content
          from ${tables.undoEntry} where undo_entry_id = ${id}`);
        below = id;
        if (row)
          yield {
            id,
            owner: row.owner,
            visit: row.visit,
            stamp: row.stamp,
            entry: JSON.parse(row.content) as UndoEntry,
          };
      }
    }
  }

  remove(tx: Transaction, { id }: StoredEntry): void {
    unguarded(tx).defer(sql`delete from ${this.target.tables.undoEntry} where undo_entry_id = ${id}`, {
      frequent: true,
    });
  }

  /** The copy that was kept of the file which an output replaced. */
  async *copyOf({ owner, visit }: StoredEntry, place: string): AsyncGenerator<Uint8Array> {
    const { database, tables } = this.target;
    for (let offset = 0; ;) {
      const [block] = await database.query<{ content: Uint8Array }>(sql`
        select content as content from ${tables.undoBlock}
        where owner_key = ${owner} and file_key = ${fileKey(visit, place)} and first_byte = ${offset}`);
      if (!block) return;
      offset += block.content.length;
      yield block.content;
    }
  }

  addAliases(tx: Transaction, aliases: readonly RowAlias[]): void {
    const [owner = ""] = this.#owners;
    addAliases(
      this.target,
      unguarded(tx),
      aliases.map((each) => ({ ...each, owner })),
    );
  }

  /** The aliases of some rows, by their keys, whichever instance has stored them. */
  async aliasesOf(table: string, keys: readonly string[], tx?: Transaction): Promise<Map<string, RowAlias[]>> {
    const source: Queryable = tx ? unguarded(tx) : this.target.database;
    const found: RowAlias[] = [];
    for (const some of batchesOf(keys)) {
      const byHash = new Map(some.map((key) => [rowKey(table, key), key]));
      const rows = await source.query<{ hash: string; state: number; other: number }>(sql`
        select row_key as hash, row_state as state, stands_for as other from ${this.target.tables.undoAlias}
        where row_key in (${sql.join([...byHash.keys()])})`);
      for (const { hash, state, other } of rows)
        found.push({ table, key: byHash.get(hash) ?? "", state, standsFor: other });
    }
    return groupBy(found, ({ key }) => key);
  }

  // A row whose conflict was skipped is stored as an alias, in a table name that only this undo uses.

  /** Notes that rows are left as they are, so that no earlier entry changes them either. */
  markSkipped(tx: Transaction, table: string, keys: readonly string[]): void {
    this.#hasSkipped = true;
    this.addAliases(
      tx,
      keys.map((key) => ({ table: this.#skippedIn(table), key, state: ABSENT, standsFor: ABSENT })),
    );
  }

  async skippedAmong(table: string, keys: readonly string[], tx?: Transaction): Promise<Set<string>> {
    if (this.#hasSkipped === undefined) {
      const found = await this.target.database.query(sql`
        select 1 as found from ${this.target.tables.undoAlias}
        where owner_key = ${this.#owners[0]} and row_state = ${ABSENT} limit 1`);
      this.#hasSkipped ??= found.length > 0;
    }
    return new Set(this.#hasSkipped ? (await this.aliasesOf(this.#skippedIn(table), keys, tx)).keys() : []);
  }

  #skippedIn(table: string): string {
    return `${this.#owners[0]} ${table}`;
  }

  /** Deletes all of it, in short transactions. */
  async clear(signal: AbortSignal | undefined): Promise<void> {
    const { database, tables } = this.target;
    const limits = new Map([
      [tables.undoEntry, 100],
      [tables.undoBlock, 100],
      [tables.undoAlias, 2000],
    ]);
    for (const [table, limit] of limits) {
      const some = dialectOf(database).deleteLimited(
        table,
        sql`from ${table} where ${this.#isOwn} limit ${sql.raw(String(limit))}`,
      );
      do signal?.throwIfAborted();
      while ((await database.transaction((tx) => tx.query(some))).rowCount > 0);
    }
  }
}
