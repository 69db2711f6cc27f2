import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { unguarded } from "../../database/guarded-transaction.ts";
import type { StepScope } from "../../domain/scope.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Transaction } from "../../domain/transaction.ts";
import type { RowAlias, RowsEntry, UndoEntry, UndoRecord } from "../../domain/undo.ts";
import type { Target } from "../business-databases.ts";
import { checkpointKey } from "../checkpoints/checkpoint.ts";
import type { Ownership } from "../launches/ownership.ts";
import { batchesOf, insertNew } from "../rows.ts";

/** What a step of an undoable job adds to its claim. */
export interface UndoTerms extends Pick<UndoRecord, "hasOwnUndo" | "jobHasUndoFunction"> {
  /** For how many milliseconds its work can be taken back. */
  readonly keep: number;
  /** The step's name or, for a partition, that of the partitioned step. */
  readonly step: string;
}

/** Stands for an instance in a business database, which several repositories may share. */
export function ownerKey(repositoryId: string, instanceId: number): string {
  return checkpointKey(repositoryId, instanceId);
}

export function fileKey(visit: string, place: string): string {
  return checkpointKey(visit, place);
}

export function rowKey(table: string, key: string): string {
  return checkpointKey(table, key);
}

export function addAliases(
  target: Target,
  tx: DatabaseTransaction,
  aliases: readonly (RowAlias & { owner: string })[],
): void {
  for (const some of batchesOf(aliases)) {
    const rows = some.map(({ table, key, state, standsFor, owner }) => ({
      row_key: rowKey(table, key),
      row_state: state,
      stands_for: standsFor,
      owner_key: owner,
    }));
    tx.defer(insertNew(target, target.tables.undoAlias, ["row_key", "row_state", "stands_for"], rows));
  }
}

/** The record of one visit to a step. All the partitions of a step share its `visit`. */
export class StepRecord implements UndoRecord {
  readonly hasOwnUndo: boolean;
  readonly jobHasUndoFunction: () => boolean;
  readonly #target: Target;
  readonly #owner: string;
  readonly #visit: string;

  constructor(target: Target, { store, instanceId }: Ownership, visit: number, terms: UndoTerms) {
    this.hasOwnUndo = terms.hasOwnUndo;
    this.jobHasUndoFunction = terms.jobHasUndoFunction;
    this.#target = target;
    this.#owner = ownerKey(store.id, instanceId);
    // This is the key of the step's checkpoint.
    this.#visit = checkpointKey(store.id, instanceId, terms.step, visit);
  }

  covers({ target }: StepScope): boolean {
    return target === this.#target.database;
  }

  addRows(tx: Transaction, entry: RowsEntry, stamp?: Sql): void {
    unguarded(tx).defer(this.#insert(null, stamp ?? null, entry), { frequent: true });
  }

  async keepStamps(tx: Transaction, aliases: readonly RowAlias[]): Promise<void> {
    const owners = new Map<number, string>();
    for (const stamps of batchesOf([...new Set(aliases.map(({ standsFor }) => standsFor))])) {
      const found = await unguarded(tx).query<{ stamp: number; owner: string }>(sql`
        select stamp as stamp, owner_key as owner from ${this.#target.tables.undoEntry} where stamp in (${sql.join(stamps)})`);
      for (const { stamp, owner } of found) owners.set(stamp, owner);
    }
    // They belong to the instance that relies on them, and expire with it.
    const needed = aliases.filter(({ standsFor }) => owners.has(standsFor));
    addAliases(
      this.#target,
      unguarded(tx),
      needed.map((each) => ({ ...each, owner: owners.get(each.standsFor) ?? "" })),
    );
  }

  async addFile(...[place, describe]: Parameters<UndoRecord["addFile"]>): Promise<void> {
    const { database, tables } = this.#target;
    const key = fileKey(this.#visit, place);
    const find = sql`select 1 as found from ${tables.undoEntry} where visit_key = ${this.#visit} and file_key = ${key}`;
    if ((await database.query(find)).length > 0) return;
    const entry = await describe(async (blocks) => {
      await database.execute(
        sql`delete from ${tables.undoBlock} where owner_key = ${this.#owner} and file_key = ${key}`,
      );
      let offset = 0;
      for await (const content of blocks) {
        const row = { owner_key: this.#owner, file_key: key, first_byte: offset, content };
        await database.execute(
          insertNew(this.#target, tables.undoBlock, ["owner_key", "file_key", "first_byte"], [row]),
        );
        offset += content.length;
      }
    });
    await database.transaction(async (tx) => {
      if ((await tx.query(find)).length === 0) tx.defer(this.#insert(key, null, entry));
    });
  }

  #insert(file: string | null, stamp: Sql | null, entry: UndoEntry): Sql {
    const rows = entry.kind === "rows" ? entry.keys.length : 0;
    return sql`
      insert into ${this.#target.tables.undoEntry} (owner_key, visit_key, file_key, stamp, row_count, content)
      values (${this.#owner}, ${this.#visit}, ${file}, ${stamp}, ${rows}, ${JSON.stringify(entry)})`;
  }
}
