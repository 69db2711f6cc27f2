import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { Database } from "../../database/database.ts";
import { CRASHED } from "../../domain/exit-status.ts";
import type { JobInstance } from "../../domain/job-instance.ts";
import { databaseErrorKind } from "../../domain/retry.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { BatchError, messageOf } from "../../errors/errors.ts";
import { throttled } from "../../runtime/throttled.ts";
import type { Target } from "../business-databases.ts";
import type { Store } from "../job-repository.ts";
import type { Ownership } from "../launches/ownership.ts";
import {
  fence,
  fenceValues,
  haveChanged,
  PLACEHOLDER,
  REJECT_COLUMNS,
  setContexts,
  type CheckpointStore,
} from "./checkpoint-store.ts";
import { checkKind, checkpointKey, ELSEWHERE, toCheckpoint, type Checkpoint } from "./checkpoint.ts";
import { copyRow, readRow, type TargetRow } from "./target-copy.ts";
import type { CheckpointCopy } from "./provisional-counts.ts";

/**
 * What to do when a business database and the repository disagree about a step: `adopt` goes on from what the business
 * database holds, and `start-over` runs the step from its beginning.
 */
export type MismatchRemedy = "adopt" | "start-over";

export interface TargetRequest {
  readonly instance: Pick<JobInstance, "jobName" | "key">;
  readonly name: string;
  readonly kind: string;
  readonly onMismatch: MismatchRemedy | undefined;
}

/** How far the repository's copy may fall behind while the step runs. */
const MIRROR_INTERVAL_MS = 250;

/**
 * A step's checkpoint in the business database that it writes to. That row alone says what has committed, and it stays
 * after the step has completed. The repository's checkpoint, counts and rejects are a copy, made before each resume.
 */
export class TargetCheckpoint {
  readonly #ownership: Ownership;
  readonly #target: Target;
  readonly #request: TargetRequest;
  /** Made of names, since ids start again in a new repository, which must find this step's row and no other's. */
  readonly #key: string;
  readonly #isThis: Sql;
  readonly #mirrorKey: string;

  constructor(ownership: Ownership, target: Target, request: TargetRequest, { key, visit }: Checkpoint) {
    this.#ownership = ownership;
    this.#target = target;
    this.#request = request;
    this.#key = checkpointKey(request.instance.jobName, request.instance.key, request.name, visit);
    this.#isThis = sql`checkpoint_key = ${this.#key}`;
    this.#mirrorKey = key;
  }

  /** Takes the row for the mirror's epoch. If an epoch as high holds it, nothing changes, and that one is returned. */
  async claim(mirror: Checkpoint): Promise<number | undefined> {
    const { database, tables } = this.#target;
    const { instance, name, kind, onMismatch } = this.#request;
    const repository = this.#ownership.store.id;
    await database.driver.evict(this.#key);
    return database.transaction(async (tx) => {
      // This waits for a commit that is under way, and keeps any other from coming between the reading and the claim.
      tx.defer(sql`
        update ${tables.targetCheckpoint} set kind = case when seq = 0 then ${kind} else kind end where ${this.#isThis}`);
      const row = await readRow(this.#target, this.#key, tx);
      const mismatch = this.#mismatch(row, mirror);
      if (mismatch && !onMismatch) throw mismatch;
      if (row && row.epoch >= mirror.epoch) return row.epoch;
      if (mismatch) await this.#forgetMirror();
      if (row && !(mismatch && onMismatch === "start-over")) {
        checkKind(toCheckpoint(row), name, kind);
        tx.defer(sql`
          update ${tables.targetCheckpoint} set epoch = ${mirror.epoch}, repository_id = ${repository},
            step_execution_id = ${mismatch ? null : row.stepExecutionId} where ${this.#isThis}`);
        return undefined;
      }
      for (const table of [tables.targetReject, tables.targetCheckpoint]) {
        tx.defer(sql`delete from ${table} where ${this.#isThis}`);
      }
      const identity = [this.#key, repository, instance.jobName, instance.key, name, mirror.visit];
      tx.defer(sql`
        insert into ${tables.targetCheckpoint}
          (checkpoint_key, repository_id, job_name, job_key, step_name, visit, epoch, seq, phase, skip_count, kind)
        values (${sql.join(identity)}, ${mirror.epoch}, 0, 'working', 0, ${kind})`);
      return undefined;
    }, this.#key);
  }

  /** Brings the repository's copy up to date. */
  async mirror(): Promise<void> {
    const row = await readRow(this.#target, this.#key);
    if (row) await copyRow(this.#ownership, this.#target, row, this.#mirrorKey);
  }

  store(stepExecutionId: number, epoch: number): CheckpointStore {
    const { database, tables } = this.#target;
    const move = fence(
      database,
      tables.targetCheckpoint,
      sql`step_execution_id = ${PLACEHOLDER}, execution_counts = ${PLACEHOLDER},`,
    );
    const tag = `${this.#key} ${epoch}.`;
    let ordinal = 0;
    const mirroring = throttled(() => this.mirror(), MIRROR_INTERVAL_MS);
    /** Unknown before the first commit: when a step ends, its changes to the job's context are cleared only in the copy. */
    let stored: Checkpoint | undefined;
    return {
      database,
      tables,
      tag,
      reject: (tx, seq, values) =>
        tx.defer(sql`
        insert into ${tables.targetReject} (checkpoint_key, seq, ordinal, ${sql.raw(REJECT_COLUMNS.join(", "))})
        values (${this.#key}, ${seq}, ${ordinal++}, ${sql.join(values)})`),

      hold: (last) => ({ ...move, values: [null, null, ...fenceValues(this.#key, last, last)] }),

      commit: async (tx, last, next, counts) => {
        const values = [String(stepExecutionId), JSON.stringify(counts), ...fenceValues(this.#key, last, next)];
        const contexts =
          !stored || haveChanged(next, stored) ? [setContexts(tables.targetCheckpoint, this.#key, next)] : [];
        await tx.commit([{ ...move, values }, ...contexts.map((update) => database.driver.compile(update))]);
        stored = next;
        // The chunk has committed whatever becomes of the copy, so the step neither waits for it nor fails with it.
        mirroring.request();
        return false;
      },

      close: async (isCompleted) => {
        await mirroring.stop();
        const raiseEpoch = (tx: DatabaseTransaction): void =>
          tx.defer(
            sql`update ${tables.targetCheckpoint} set epoch = epoch + 1 where ${this.#isThis} and epoch = ${epoch}`,
          );
        if (!isCompleted) {
          try {
            await database.transactionOnce(raiseEpoch, { tag });
            await this.mirror();
            return true;
          } catch {
            // A step may be failing because its database is away. Its next claim then does all this.
            return false;
          }
        }
        await this.mirror();
        await database.transaction(
          (tx) => tx.defer(sql`delete from ${tables.targetReject} where ${this.#isThis}`),
          tag,
        );
        return true;
      },
    };
  }

  #mismatch(row: TargetRow | undefined, mirror: Checkpoint): BatchError | undefined {
    const isForeign = row !== undefined && row.repository !== this.#ownership.store.id;
    if (isForeign ? row.seq + mirror.seq === 0 : (row?.seq ?? 0) >= mirror.seq) return undefined;
    const [what, why] = isForeign
      ? ["holds work that it did under another repository", "this repository is new, or is not the one used before"]
      : ["holds less of its work than the repository has seen", "it was restored, or its URL has changed"];
    return new BatchError(
      "CHECKPOINT_MISMATCH",
      `Step "${this.#request.name}" writes to ${this.#target.database.driver.location}, which ${what}: ${why}. ` +
        "Use the right databases, or launch with --on-mismatch adopt to go on from what that one holds, " +
        "or with --on-mismatch start-over to run the step from its beginning.",
    );
  }

  /** Empties the repository's copy, so that it can be made afresh. */
  async #forgetMirror(): Promise<void> {
    const { store, instanceId } = this.#ownership;
    await this.#ownership.transaction((tx) => {
      tx.defer(sql`
        update ${store.tables.checkpoint}
        set seq = 0, phase = 'working', skip_count = 0, state = null, step_context = null, job_context_changes = null
        where checkpoint_key = ${this.#mirrorKey}`);
      tx.defer(
        sql`delete from ${store.tables.reject} where job_instance_id = ${instanceId} and step_name = ${this.#request.name}`,
      );
    });
  }
}

interface Unfinished {
  readonly job: string;
  readonly instance: string;
  readonly step: string;
  readonly visit: number;
  readonly epoch: number;
}

/**
 * Keeps crashed executions from committing in a business database, before an execution that holds locks uses it.
 * One that was only frozen could otherwise commit there until its own restart, under locks that have passed to another.
 */
export async function fenceDisplaced(
  { store, executionId }: Pick<Ownership, "store" | "executionId">,
  database: Database,
): Promise<void> {
  if (database === store.database) return;
  const { tables } = store;
  const unfinished = await store.database.query<Unfinished>(sql`
    select i.job_name as job, i.job_key as instance, c.step_name as step, c.visit as visit, c.epoch as epoch
    from ${tables.checkpoint} c join ${tables.instance} i on i.job_instance_id = c.job_instance_id
    where exists (select 1 from ${tables.lock} where job_execution_id = ${executionId} and state = 'held')
      and c.phase <> 'completed' and c.kind like ${`%${ELSEWHERE}`} and c.job_instance_id in (
        select job_instance_id from ${tables.execution} where status in ('FAILED', 'ABANDONED') and exit_code = ${CRASHED})`);
  for (const each of unfinished) {
    await shutOutOf(store, database, each).catch((cause: unknown) => {
      if (databaseErrorKind(cause) !== "fatal") throw cause;
      const message =
        `Job "${each.job}" has crashed, and may still commit in ${database.driver.location} under locks that it has lost. ` +
        `It cannot be shut out there: ${messageOf(cause)}. Let this account update the checkpoints, or finish that job.`;
      throw new BatchError("CANNOT_FENCE", message, { cause });
    });
  }
}

/** Raises a step's epoch in a business database to that of the repository, and ends what its owner has open there. */
export async function shutOutOf(store: Store, database: Database, unfinished: Unfinished): Promise<void> {
  const table = await store.business.checkpointsIn(database);
  if (!table) return;
  const { job, instance, step, visit, epoch } = unfinished;
  const key = checkpointKey(job, instance, step, visit);
  // This never fences a live claim, which has the repository's epoch here or is about to be given a higher one.
  const isBehind = sql`checkpoint_key = ${key} and repository_id = ${store.id} and epoch < ${epoch}`;
  const [behind] = await database.query(sql`select epoch as epoch from ${table} where ${isBehind}`);
  if (!behind) return;
  await database.driver.evict(`${key} ${Number(behind.epoch)}.`);
  await database.execute(sql`update ${table} set epoch = ${epoch} where ${isBehind}`);
}

/** Shuts a step's lost owner out of its business database, and copies what it committed there. */
export async function confirmCounts(
  store: Store,
  instanceId: number,
  target: Target,
  { instance, name }: Pick<TargetRequest, "instance" | "name">,
  { key, visit, epoch }: CheckpointCopy,
): Promise<void> {
  const { database, tables } = store;
  await shutOutOf(store, target.database, {
    job: instance.jobName,
    instance: instance.key,
    step: name,
    visit,
    epoch: epoch + 1,
  });
  const row = await readRow(target, checkpointKey(instance.jobName, instance.key, name, visit));
  if (row?.repository !== store.id) return;
  // The time of the step's last update stays, since it says when the owner was last alive.
  await copyRow(
    { store, instanceId, transaction: (work) => database.transaction(work) },
    target,
    row,
    key,
    sql`last_updated`,
  );
  await database.execute(sql`
    update ${tables.checkpoint} set provisional_step_id = null
    where checkpoint_key = ${key} and epoch = ${epoch} and seq = ${row.seq}`);
}
