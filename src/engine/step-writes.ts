import type { DatabaseTransaction } from "../database/database-transaction.ts";
import { SentStatements } from "../database/sent-statements.ts";
import { writesIn } from "../database/sql-text.ts";
import type { ChunkStep } from "../definition/chunk-step.ts";
import type { StepScope } from "../domain/scope.ts";
import { isEmptyTable, refuseEmptied } from "../item/resume-checks.ts";
import type { Checkpoint } from "../repository/checkpoints/checkpoint.ts";
import { KeySnapshots } from "../repository/checkpoints/key-snapshots.ts";
import { decode } from "../values/codec.ts";
import type { StepRun } from "./step-run.ts";

/** Checks that the work of `checkpoint` is still there. */
export async function checkWriter({ writer }: ChunkStep, checkpoint: Checkpoint, scope: StepScope): Promise<void> {
  const state = decode(checkpoint.writerState);
  if (state !== undefined) await writer.checkResume?.(state, scope);
  for (const table of checkpoint.filled ?? []) await refuseEmptied(scope, table);
}

/** The statements of one attempt at a chunk, and what they are noted for. */
interface Noted {
  readonly sent: SentStatements;
  readonly isWatched: boolean;
  readonly fills: boolean;
}

/**
 * Looks at the statements of each chunk before it commits, for two things: whether they put rows in the way of the
 * step's own reader, and which tables the job's code is filling.
 */
export class StepWrites {
  readonly #run: StepRun;
  readonly #snapshots: KeySnapshots;
  readonly #noted = new WeakMap<DatabaseTransaction, Noted>();

  constructor(run: StepRun) {
    this.#run = run;
    this.#snapshots = new KeySnapshots(run.claim.messages, run.scope.step, run.claim.checkpoint.visit);
  }

  /** The part of a reader's scope through which it has its rows watched. */
  get scope(): object {
    return this.#snapshots.scope;
  }

  /** A writer of ours that runs no code of the job's knows its table, and checks that itself on a resume. */
  note(tx: DatabaseTransaction, runsJobCode: boolean): void {
    const { target, scope } = this.#run;
    // An atomic step never resumes, and only its sibling partitions can come upon its rows.
    const isWatched = this.#snapshots.isWatching && (!target.isAtomic || scope.step.partition !== undefined);
    const fills = runsJobCode && !target.isAtomic;
    if (!isWatched && !fills) return;
    const sent = new SentStatements();
    tx.onUserSql = sent.note;
    this.#noted.set(tx, { sent, isWatched, fills });
  }

  /** Undefined if nothing was noted. Otherwise it resolves to the checkpoint's `filled`, as that is to be. */
  beforeCommit(tx: DatabaseTransaction): Promise<Checkpoint["filled"]> | undefined {
    const noted = this.#noted.get(tx);
    this.#noted.delete(tx);
    return noted?.sent.size && tx.isUsed ? this.#actOn(tx, noted) : undefined;
  }

  /** For when all has committed. */
  release(): Promise<void> {
    return this.#snapshots.release();
  }

  async #actOn(tx: DatabaseTransaction, { sent, isWatched, fills }: Noted): Promise<Checkpoint["filled"]> {
    const { filled } = this.#run.claim.checkpoint;
    if (isWatched) await this.#snapshots.beforeCommit(tx, sent);
    return fills ? filledAfter(tx, sent, filled) : filled;
  }
}

/**
 * The tables that a step has inserted into and has not left empty, as they will be when `tx` has committed. An insert
 * may add nothing, so a table is looked at when it first comes up, and after a delete.
 */
async function filledAfter(
  tx: DatabaseTransaction,
  sent: SentStatements,
  before: readonly string[] = [],
): Promise<readonly string[]> {
  const filled = new Set(before);
  const inDoubt = [...sent.keys()]
    .flatMap(writesIn)
    .flatMap(({ verb, table }) => (table !== undefined && filled.has(table) === (verb === "delete") ? [table] : []));
  for (const table of new Set(inDoubt)) {
    // The chunk's own error must not pass for one of the query.
    await tx.settle();
    if ((await isEmptyTable(table, (query) => tx.savepoint(() => tx.query(query)))) === false) filled.add(table);
    else filled.delete(table);
  }
  return [...filled];
}
