import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { Database } from "../../database/database.ts";
import { dialectOf } from "../../database/dialect.ts";
import type { Statement } from "../../database/driver.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { totalSkips, type StepCounts } from "../../domain/step-execution.ts";
import { conceal } from "../../secrets/references.ts";
import { encodeState, type Checkpoint } from "./checkpoint.ts";
import { SKIP_COLUMNS } from "../history/reject-rows.ts";
import type { Store } from "../job-repository.ts";
import type { MessageStore } from "../messages.ts";
import type { Ownership } from "../launches/ownership.ts";
import { setContext } from "../rows.ts";

export type ContextTexts = Pick<Checkpoint, "context" | "jobContextChanges">;

/** The columns of a reject, in the order of the values that `CheckpointStore.reject` takes. */
export const REJECT_COLUMNS = ["step_execution_id", "step_name", ...SKIP_COLUMNS];

/** Where one claim's checkpoint, counts and rejects are recorded, in the same transaction as its work. */
export interface CheckpointStore extends MessageStore {
  /** Marks the claim's transactions, so that they can be ended if it stalls. */
  readonly tag: string;
  /** Where `tables` are, if that is not the database on which the step's transactions run. */
  readonly ownTables?: MessageStore;
  /** Stores one reject with `tx`. `seq` is that of the commit which it will be part of. */
  reject(tx: DatabaseTransaction, seq: number, values: readonly unknown[]): void;
  /** Takes the place of {@link addToTally}, where `tx` cannot reach that table. */
  tally?(tx: DatabaseTransaction, key: string, count: number): Promise<number>;
  /** Locks the checkpoint's row in a transaction that is then rolled back, or fails if `last` is no longer stored. */
  hold(last: Checkpoint): Statement;
  /** Moves from `last` to `next` and commits, or fails if `last` is no longer stored. Resolves to whether to stop. */
  commit(tx: DatabaseTransaction, last: Checkpoint, next: Checkpoint, counts: StepCounts): Promise<boolean>;
  /** Makes the repository's rows final before the step execution ends. Resolves to whether it could. */
  close?(isCompleted: boolean): Promise<boolean>;
}

/** Stands for a value in a statement that is compiled once and run with every chunk. */
export const PLACEHOLDER = null;

/**
 * Moves a checkpoint only if its epoch and seq are still the claim's, and otherwise fails the transaction. It takes the
 * values of `extra`, and then those of {@link fenceValues}.
 */
export function fence({ driver }: Database, table: Sql, extra: Sql = sql``): Statement {
  const update = sql`
    update ${table} set ${extra} seq = seq + 1, phase = ${PLACEHOLDER}, skip_count = ${PLACEHOLDER}, state = ${PLACEHOLDER}
    where checkpoint_key = ${PLACEHOLDER} and epoch = ${PLACEHOLDER} and seq = ${PLACEHOLDER}`;
  return { ...driver.compile(update), frequent: true, fence: true };
}

export function fenceValues(key: string, last: Checkpoint, next: Checkpoint): string[] {
  return [next.phase, String(totalSkips(next.totals)), encodeState(next), key, String(last.epoch), String(last.seq)];
}

/** Updates a step execution's counts to the `values` of {@link countValues}, or has placeholders for them. */
export function setCounts(
  { tables, database }: Store,
  values: readonly unknown[] = Array(9).fill(PLACEHOLDER),
  at: Sql = database.driver.now,
): Sql {
  const [read, write, filter, readSkip, processSkip, writeSkip, commit, rollback, id] = values;
  return sql`
    update ${tables.step}
    set version = version + 1, last_updated = ${at}, read_count = ${read}, write_count = ${write},
      filter_count = ${filter}, read_skip_count = ${readSkip}, process_skip_count = ${processSkip},
      write_skip_count = ${writeSkip}, commit_count = ${commit}, rollback_count = ${rollback}
    where step_execution_id = ${id}`;
}

export function countValues(
  id: number,
  { read, written, filtered, skipped, commits, rollbacks }: StepCounts,
): string[] {
  return [read, written, filtered, skipped.read, skipped.process, skipped.write, commits, rollbacks, id].map(String);
}

export function haveChanged(next: ContextTexts, stored: ContextTexts): boolean {
  return next.context !== stored.context || next.jobContextChanges !== stored.jobContextChanges;
}

export function setContexts(table: Sql, key: string, { context, jobContextChanges }: ContextTexts): Sql {
  return sql`
    update ${table} set step_context = ${conceal(context)}, job_context_changes = ${conceal(jobContextChanges)}
    where checkpoint_key = ${key}`;
}

/** Stores the contexts with the repository's checkpoint, and with the step execution for people to see. */
export function storeContexts(store: Store, key: string, stepExecutionId: number, contexts: ContextTexts): Statement[] {
  const { tables, database } = store;
  const updates = [
    setContexts(tables.checkpoint, key, contexts),
    sql`update ${tables.stepContext} set ${setContext(contexts.context)} where step_execution_id = ${stepExecutionId}`,
  ];
  return updates.map((update) => ({ ...database.driver.compile(update), frequent: true }));
}

export function insertReject(
  { store, instanceId }: Pick<Ownership, "store" | "instanceId">,
  values: readonly unknown[],
): Sql {
  return sql`
    insert into ${store.tables.reject} (job_instance_id, ${sql.raw(REJECT_COLUMNS.join(", "))})
    values (${instanceId}, ${sql.join(values)})`;
}

/** For a step that writes to the repository's own database. */
export function repositoryCheckpointStore(ownership: Ownership, stepExecutionId: number): CheckpointStore {
  const { store } = ownership;
  const { database, tables } = store;
  const moveCheckpoint = fence(database, tables.checkpoint);
  const compile = (query: Sql): Statement => ({ ...database.driver.compile(query), frequent: true });
  const { hasReturning, isEmbedded } = dialectOf(database);
  const moveCounts = compile(hasReturning ? sql`${setCounts(store)} returning status as status` : setCounts(store));
  const readStatus = compile(
    sql`select status as status from ${tables.step} where step_execution_id = ${stepExecutionId}`,
  );
  const move = (values: string[]): Statement => ({ text: moveCheckpoint.text, values, frequent: true, fence: true });
  return {
    database,
    tables,
    tag: `${ownership.token} ${stepExecutionId}.`,
    reject: (tx, _seq, values) => tx.defer(insertReject(ownership, values)),
    hold: (last) => move(fenceValues(last.key, last, last)),
    async commit(tx, last, next, counts) {
      // This transaction holds the one write lock and keeps the heartbeat waiting, so it renews the lease itself.
      const statements = isEmbedded ? [ownership.renewal] : [];
      statements.push(move(fenceValues(last.key, last, next)));
      if (haveChanged(next, last)) statements.push(...storeContexts(store, last.key, stepExecutionId, next));
      statements.push({ text: moveCounts.text, values: countValues(stepExecutionId, counts), frequent: true });
      if (!hasReturning) statements.push(readStatus);
      const [step] = await tx.commit(statements);
      return step?.status === "STOPPING";
    },
  };
}

/**
 * Adds to the count of skips that a step's partitions share, and resolves to the new count. The row stays locked until
 * `tx` ends, so the limit is exact. A chunk without skips never touches it.
 */
export async function addToTally(
  tx: DatabaseTransaction,
  table: Sql,
  { key, instanceId }: { readonly key: string; readonly instanceId: number },
  count: number,
): Promise<number> {
  tx.defer(sql`
    insert into ${table} (tally_key, job_instance_id, skip_count)
    values (${key}, ${instanceId}, 0) ${dialectOf(tx.driver).onConflict([sql`tally_key`], [])}`);
  tx.defer(sql`update ${table} set skip_count = skip_count + ${count} where tally_key = ${key}`);
  const [tally] = await tx.query(sql`select skip_count as skips from ${table} where tally_key = ${key}`);
  return Number(tally?.skips);
}
