import { sql, type Sql } from "../../domain/sql.ts";
import { totalSkips, type StepCounts } from "../../domain/step-execution.ts";
import type { Target } from "../business-databases.ts";
import type { Queryable } from "../job-repository.ts";
import type { Ownership } from "../launches/ownership.ts";
import { countValues, insertReject, REJECT_COLUMNS, setCounts, storeContexts } from "./checkpoint-store.ts";
import { CHECKPOINT_COLUMNS, toCheckpoint, type CheckpointRow } from "./checkpoint.ts";

/** A step's checkpoint in a business database. */
export interface TargetRow extends CheckpointRow {
  readonly repository: string;
  /** The step execution that committed last, and its counts as JSON. */
  readonly stepExecutionId: number | null;
  readonly counts: string | null;
}

export async function readRow(
  target: Target,
  key: string,
  source: Queryable = target.database,
): Promise<TargetRow | undefined> {
  const [row] = await source.query<TargetRow>(sql`
    select ${CHECKPOINT_COLUMNS}, repository_id as repository, step_execution_id as "stepExecutionId",
      execution_counts as counts
    from ${target.tables.targetCheckpoint} where checkpoint_key = ${key}`);
  return row;
}

/** Copies `row`, with its counts and rejects, to the repository's checkpoint `copyKey`, which never moves backwards. */
export async function copyRow(
  owner: Pick<Ownership, "store" | "instanceId" | "transaction">,
  { database, tables }: Target,
  row: TargetRow,
  copyKey: string,
  updatedAt?: Sql,
): Promise<void> {
  const { store } = owner;
  const isCopy = sql`checkpoint_key = ${copyKey}`;
  const [copy] = await store.database.query(sql`select seq as seq from ${store.tables.checkpoint} where ${isCopy}`);
  if (Number(copy?.seq) >= row.seq) return;
  const rejects = await database.query(sql`
    select ${sql.raw(REJECT_COLUMNS.map((column) => `${column} as ${column}`).join(", "))} from ${tables.targetReject}
    where checkpoint_key = ${row.key} and seq > ${copy?.seq} and seq <= ${row.seq} order by seq, ordinal`);
  await owner.transaction(async (tx) => {
    const { rowCount } = await tx.query(sql`
      update ${store.tables.checkpoint}
      set seq = ${row.seq}, phase = ${row.phase}, skip_count = ${totalSkips(toCheckpoint(row).totals)}, state = ${row.state}
      where ${isCopy} and seq = ${copy?.seq}`);
    if (rowCount === 0) return;
    for (const values of rejects.map((reject) => REJECT_COLUMNS.map((name) => reject[name]))) {
      tx.defer(insertReject(owner, values));
    }
    tx.queue(storeContexts(store, copyKey, row.stepExecutionId ?? 0, row));
    if (row.stepExecutionId === null || row.counts === null) return;
    tx.defer(setCounts(store, countValues(row.stepExecutionId, JSON.parse(row.counts) as StepCounts), updatedAt));
  });
}
