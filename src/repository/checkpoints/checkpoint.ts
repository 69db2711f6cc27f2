import { hash } from "node:crypto";
import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { EMPTY_CONTEXT } from "../../domain/execution-context.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { NO_COUNTS, type StepCounts } from "../../domain/step-execution.ts";
import { BatchError } from "../../errors/errors.ts";
import { conceal, reveal, revealAll } from "../../secrets/references.ts";
import { describeRefusal, encode, encodeToStore } from "../../values/codec.ts";
import type { Queryable, Store } from "../job-repository.ts";

/** `sealed` means that all of the step's work has committed, and only publishing and the last hooks remain. */
export type CheckpointPhase = "working" | "sealed" | "completed";

/** All that a restart needs of one visit to one step. It commits with the work that it describes. */
export interface Checkpoint {
  readonly key: string;
  readonly visit: number;
  /** Raised by each claim. Only the holder of the current epoch can commit. */
  readonly epoch: number;
  /** Raised by each commit. */
  readonly seq: number;
  readonly phase: CheckpointPhase;
  /** What kind of step, reader and writer the positions and states belong to. */
  readonly kind: string;
  /** The reader's position, encoded. */
  readonly position: string;
  /** The writer's state, encoded. */
  readonly writerState: string;
  /** The tables to which the job's own SQL has added rows, as that spells them. */
  readonly filled?: readonly string[] | undefined;
  /** For a partition, whose step may run in another process: the share of its input that is done, if that is known. */
  readonly fraction?: number | undefined;
  /** The exit code that a tasklet asked for. */
  readonly exitCode: string | null;
  /** The work of all executions of this visit. */
  readonly totals: StepCounts;
  readonly context: string;
  /** The step's changes to the job's context, which become part of that when the step ends. */
  readonly jobContextChanges: string;
  /** Counts that release 0.1.0 committed here and not yet in the step's row, in the order of `countValues`. */
  readonly pendingCounts?: readonly number[] | undefined;
}

/** The encoded form of no position or state. */
export const NOTHING = encode(undefined);

const STATE_VERSION = 1;

type State = Pick<
  Checkpoint,
  "position" | "writerState" | "filled" | "fraction" | "exitCode" | "totals" | "pendingCounts"
>;

/** The STATE column. The position and writer's state are JSON already, and stand in it as they are. */
export function encodeState({ position, writerState, filled, fraction, exitCode, totals }: State): string {
  const { read, written, filtered, skipped, commits, rollbacks } = totals;
  // Spelled out, because this runs for every chunk.
  return (
    `{"reader":${conceal(position)},"writer":${conceal(writerState)},"version":${STATE_VERSION},` +
    (filled?.length ? `"filled":${JSON.stringify(filled)},` : "") +
    (fraction === undefined ? "" : `"fraction":${JSON.stringify(fraction)},`) +
    `"exitCode":${exitCode === null ? null : JSON.stringify(exitCode)},` +
    `"totals":{"read":${read},"written":${written},"filtered":${filtered},` +
    `"skipped":{"read":${skipped.read},"process":${skipped.process},"write":${skipped.write}},` +
    `"commits":${commits},"rollbacks":${rollbacks}}}`
  );
}

function decodeState(text: string | null): State {
  if (text === null) return { position: NOTHING, writerState: NOTHING, exitCode: null, totals: NO_COUNTS };
  type Stored = State & { version: unknown; reader: unknown; writer: unknown; counts?: number[] };
  const {
    version,
    reader,
    writer,
    filled,
    fraction,
    exitCode,
    totals,
    counts: pendingCounts,
  } = JSON.parse(text) as Stored;
  if (version !== STATE_VERSION) {
    throw new BatchError("SCHEMA_TOO_NEW", `This checkpoint has version ${String(version)}. Upgrade Batchwright.`);
  }
  return {
    position: JSON.stringify(reader),
    writerState: JSON.stringify(writer),
    filled,
    fraction,
    exitCode,
    totals,
    pendingCounts,
  };
}

/** Encodes a reader's position or a writer's state, which `what` names in the error. */
export function encodePart(value: unknown, what: string): string {
  if (value === undefined) return NOTHING;
  try {
    return encodeToStore(value);
  } catch (cause) {
    throw new BatchError("INVALID_CHECKPOINT", `${what}: ${describeRefusal(cause)}.`, { cause });
  }
}

export function checkpointKey(...identity: readonly (string | number)[]): string {
  return hash("sha256", JSON.stringify(identity), "hex").slice(0, 32);
}

/** The columns that {@link toCheckpoint} needs, in the repository's table or a business database's. */
export const CHECKPOINT_COLUMNS = sql`
  checkpoint_key as "key", visit as visit, epoch as epoch, seq as seq, phase as phase, kind as kind, state as state,
  coalesce(step_context, ${EMPTY_CONTEXT}) as context,
  coalesce(job_context_changes, ${EMPTY_CONTEXT}) as "jobContextChanges"`;

export type CheckpointRow = Omit<Checkpoint, keyof State> & { readonly state: string | null };

export function toCheckpoint(row: CheckpointRow): Checkpoint {
  const { context, jobContextChanges, state } = row;
  const contexts = { context: reveal(context), jobContextChanges: reveal(jobContextChanges) };
  return { ...row, ...contexts, ...decodeState(state && reveal(state)) };
}

/** Refuses to resume from a checkpoint that needs a credential which this process does not have. */
export function checkCredentials(
  { position, writerState, context, jobContextChanges }: Checkpoint,
  step: string,
): void {
  for (const text of [position, writerState, context, jobContextChanges])
    revealAll(text, `The checkpoint of step "${step}"`);
}

/** The checkpoint of the last visit to a step. */
export async function lastCheckpoint(
  { tables }: Store,
  source: Queryable,
  instanceId: number,
  step: string,
): Promise<Checkpoint | undefined> {
  const [row] = await source.query<CheckpointRow>(sql`
    select ${CHECKPOINT_COLUMNS} from ${tables.checkpoint} where ${ofStep(instanceId, step)} order by visit desc limit 1`);
  return row && toCheckpoint(row);
}

/** The checkpoints of every instance, earliest visit first. It is for small repositories, such as a test's. */
export async function allCheckpoints({ database, tables }: Store): Promise<(Checkpoint & { step: string })[]> {
  const rows = await database.query<CheckpointRow & { step: string }>(sql`
    select step_name as step, ${CHECKPOINT_COLUMNS} from ${tables.checkpoint} order by job_instance_id, visit`);
  return rows.map((row) => ({ ...toCheckpoint(row), step: row.step }));
}

/**
 * Raises the epoch of the unfinished `checkpoints`. That waits for a commit that is under way and refuses any later one,
 * so what `tx` reads of them and of their steps' counts afterwards is final.
 */
export function raiseEpoch({ tables }: Store, tx: DatabaseTransaction, checkpoints: Sql): void {
  tx.defer(sql`update ${tables.checkpoint} set epoch = epoch + 1 where ${checkpoints} and phase <> 'completed'`);
}

/** Refuses a checkpoint whose position and state were made by another kind of step. */
export function checkKind(checkpoint: Checkpoint, step: string, kind: string): void {
  if (checkpoint.kind === kind) return;
  throw new BatchError(
    "STEP_CHANGED",
    `Step "${step}" committed work as "${checkpoint.kind}" and is now "${kind}", so its checkpoint does not fit. ` +
      "Restore the step, or run the job anew with a different identifying parameter.",
  );
}

/** Ends the kind of a step whose checkpoint is in a business database. */
export const ELSEWHERE = " in another database";

export function ofStep(instanceId: number, step: string): Sql {
  return sql`job_instance_id = ${instanceId} and step_name = ${step}`;
}
