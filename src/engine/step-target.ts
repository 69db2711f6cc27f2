import type { DatabaseTransaction } from "../database/database-transaction.ts";
import { dialectOf } from "../database/dialect.ts";
import type { Isolation } from "../database/driver.ts";
import { guarded, type GuardOptions } from "../database/guarded-transaction.ts";
import { describeFailure, toFailure } from "../domain/failure.ts";
import type { StoredSkip } from "../domain/reject.ts";
import { databaseErrorKind, isTransient, type Retries } from "../domain/retry.ts";
import type { WriteScope } from "../domain/scope.ts";
import { addCounts, NO_COUNTS, totalSkips, type StepCounts } from "../domain/step-execution.ts";
import { DatabaseError, messageOf, OwnershipLostError } from "../errors/errors.ts";
import type { Advance, StepClaim } from "../repository/checkpoints/step-claim.ts";
import { openRepository, storeOf, type Store } from "../repository/job-repository.ts";
import { recordLateStatement } from "../repository/launches/control.ts";
import { closeAfter, type Awaitable } from "../runtime/awaitable.ts";
import { delayExit } from "../runtime/exit-delay.ts";
import { reach } from "../runtime/protocol-points.ts";
import { cannotRepeat } from "../values/snapshot.ts";
import { Fault } from "./faults.ts";
import type { StepRun } from "./step-run.ts";
import { StepWrites } from "./step-writes.ts";

export { readingAfter } from "../database/ambient.ts";
export { encodePart } from "../repository/checkpoints/checkpoint.ts";

/** One attempt at a commit. It reaches the database with its first statement, and until then holds no connection. */
export type StepTransaction = DatabaseTransaction;

export interface BeginOptions {
  /** The commit before this one, if that is under way. Nothing is sent until it has succeeded. */
  readonly after?: Promise<void> | undefined;
  /** For a tasklet. On MySQL, where such a change commits by itself, no other transaction may make one. */
  readonly mayChangeSchema?: boolean;
  /** Set if the step goes on while it commits, and runs no code meanwhile that could write to the database. */
  readonly background?: boolean;
}

export interface TransactOptions extends BeginOptions {
  /** The default waits out the database's passing faults. */
  readonly retries?: Retries;
  readonly beforeRepeat?: (failure: unknown) => Promise<unknown>;
}

export interface CallOptions extends Pick<GuardOptions, "callbacks"> {
  /** Set for a writer or a tasklet, whose first call is watched for an `await` that it has forgotten. */
  readonly watch?: boolean;
}

/** The chunks that an atomic step has written into its one transaction. */
interface Held {
  readonly tx: StepTransaction;
  readonly counts: StepCounts;
  readonly writerState: string | undefined;
  /** Whether a rollback would lose any of their work. */
  readonly isInTransaction: boolean;
}

/**
 * The database that a step commits to, under its claim. A commit here has a known outcome: when its reply is lost, the
 * step is claimed again, and the checkpoint tells.
 */
export class StepTarget {
  claim: StepClaim;
  /** Set for a step that commits only with its seal. Until then `commit` holds each chunk in the one transaction. */
  isAtomic = false;
  readonly #run: StepRun;
  readonly #open = new Set<StepTransaction>();
  #held: Held | undefined;
  #writes: StepWrites | undefined;
  #hasWatched = false;
  /** The strictest level that the job's code has asked for. */
  #isolation: Isolation | undefined;
  readonly #onIsolation = (isolation: Isolation): void => {
    if (this.#isolation !== "serializable") this.#isolation = isolation;
  };

  constructor(run: StepRun, claim: StepClaim) {
    this.claim = claim;
    this.#run = run;
  }

  /** Whether the database answers without the event loop, and so a processor can query it synchronously. */
  get isEmbedded(): boolean {
    return dialectOf(this.claim.database).isEmbedded;
  }

  get takesPipelines(): boolean {
    return dialectOf(this.claim.database).takesPipelines === true;
  }

  /** What is known of the statements that the step's chunks send. */
  get writes(): StepWrites {
    return (this.#writes ??= new StepWrites(this.#run));
  }

  /** The skips so far, over the whole instance. */
  get skips(): number {
    return this.claim.skips + totalSkips(this.#held?.counts ?? NO_COUNTS);
  }

  /** The counts of this visit to the step, with those of the chunks that an atomic step holds. */
  get totals(): StepCounts {
    return addCounts(this.claim.checkpoint.totals, this.#held?.counts ?? NO_COUNTS);
  }

  /** False where a rollback takes earlier chunks with it, which are no longer in memory. */
  get canRepeat(): boolean {
    return !this.#held?.isInTransaction;
  }

  /** Whether the next chunk may be processed while `tx` commits. A synchronous look-up could not wait for its rows. */
  mayOverlap(tx: StepTransaction): boolean {
    return !this.isEmbedded || !tx.isUsed;
  }

  /** Whether a rollback of `tx` would lose anything but the checkpoint. */
  holdsWork(tx: StepTransaction): boolean {
    return tx.isUsed || tx.afterCommit.length > 0;
  }

  begin({ after, mayChangeSchema, background }: BeginOptions = {}): StepTransaction {
    this.#run.scope.signal.throwIfAborted();
    const held = this.#held?.tx;
    const tx = held && this.#open.has(held) ? held : this.claim.begin(after, mayChangeSchema, background);
    if (this.#isolation && !this.#open.has(tx)) tx.options = { ...tx.options, isolation: this.#isolation };
    this.#open.add(tx);
    return tx;
  }

  /** Code that uses SQLite synchronously cannot wait for its lock, so after a conflict that is taken first. */
  async prepareRepeat(tx: StepTransaction, failure: unknown): Promise<void> {
    if (this.isEmbedded && databaseErrorKind(failure) === "conflict") await tx.open();
  }

  /** Calls user code with a guarded handle on `tx`. */
  call<T>(tx: StepTransaction, work: (scope: WriteScope) => Awaitable<T>, options?: CallOptions): Promise<T> {
    const run = this.#run;
    run.scope.signal.throwIfAborted();
    const watch = options?.watch === true && !this.#hasWatched;
    this.#hasWatched ||= watch;
    const onStray = (error: Error): void => reportLateStatement(run, error);
    return guarded(tx, { watch, callbacks: options?.callbacks, onStray, onIsolation: this.#onIsolation }, (handle) =>
      work({ ...run.callScope, tx: handle }),
    );
  }

  /** Sends what is queued, and has deferred constraints checked, so that whatever the database will refuse fails now. */
  verify(tx: StepTransaction): Promise<void> {
    if (tx.isUsed) tx.queue(tx.driver.checkDeferred);
    return tx.settle();
  }

  /** The skips that count towards the limit before `count` more. Among partitions, `tx` keeps that true until it ends. */
  skipsBefore(tx: StepTransaction, count: number): Promise<number> {
    return this.claim.skipsBefore(tx, count, this.skips);
  }

  reject(tx: StepTransaction, skip: StoredSkip): void {
    this.claim.storeReject(tx, skip);
  }

  /** Commits `tx` with the checkpoint. If it throws anything but a Fault, nothing has committed. */
  async commit(tx: StepTransaction, advance: Advance, fraction?: number): Promise<void> {
    const run = this.#run;
    const { name } = this.claim;
    const filling = this.#writes?.beforeCommit(tx);
    if (filling) advance = { ...advance, filled: await filling };
    run.scope.signal.throwIfAborted();
    if (this.isAtomic) {
      const counts = addCounts(this.#held?.counts ?? NO_COUNTS, advance.counts);
      const writerState = advance.writerState ?? this.#held?.writerState;
      if (!advance.seals) return this.#hold({ tx, counts, writerState, isInTransaction: this.holdsWork(tx) });
      advance = { ...advance, writerState, counts: { ...counts, commits: Math.min(counts.commits, 1) } };
    }
    if (run.job.part) advance = { ...advance, fraction };
    reach(advance.seals ? "before seal" : "before commit", name);
    const verifying = run.inputs.watched.verify();
    if (verifying) await verifying;
    const inputsStored =
      run.inputs.isDue(advance.seals) && (await run.inputs.storeWith(tx, this.claim.database, advance.seals));
    try {
      await this.claim.commit(tx, advance);
    } catch (error) {
      if (!tx.isCommitSent || !needsNewClaim(error)) throw error;
      await tx.disconnect();
      if (!(await this.reclaim(error, true))) throw error;
      tx.forgetUndo();
    }
    this.#open.delete(tx);
    this.#held = undefined;
    if (inputsStored) inputsStored();
    run.inputs.watched.chunkCommitted();
    reach(advance.seals ? "after seal" : "after commit", name);
    run.fraction = fraction;
    if (this.claim.stopRequested) run.job.stop();
    try {
      for (const action of tx.afterCommit) await action();
    } catch (error) {
      throw new Fault(error);
    }
    if (advance.counts.commits > 0 && run.hooks.afterChunk) await run.hooks.afterChunk(run.progress);
  }

  /** Rolls back an attempt that threw `error`, and returns the error to act on: a passing one if the database was at fault. */
  async rollback(tx: StepTransaction, error: unknown): Promise<unknown> {
    if (!(await this.discard(tx))) return error;
    this.claim.countRollbacks(1);
    const failure = tx.failure?.error;
    const isLost = needsNewClaim(failure) && !(tx.isCommitSent && error instanceof Fault);
    if (isLost && !tx.isCommitSent) await this.reclaim(failure);
    // A hook's error is not retried, but a deadlock in its statement is the transaction's trouble and passes.
    let cause = isLost || (isTransient(failure) && isTransient(error)) ? failure : error;
    if (cause instanceof OwnershipLostError) cause = new DatabaseError("conflict", undefined, cause.message);
    if (this.canRepeat || cause instanceof Fault || !isTransient(cause)) return cause;
    return atomicStepLost(cause);
  }

  /** Rolls back a transaction that is not at fault. Returns false if it had ended already. */
  async discard(tx: StepTransaction): Promise<boolean> {
    if (!this.#open.has(tx)) return false;
    await tx.rollback();
    return this.#open.delete(tx);
  }

  /** Has `work` commit a transaction, and gives it a new one after a failure that may be retried. */
  async transact<T>(work: (tx: StepTransaction) => Promise<T>, options: TransactOptions = {}): Promise<T> {
    const { retries = this.#run.retries("write", undefined, true), beforeRepeat } = options;
    for (let failure: unknown; ;) {
      const tx = this.begin(options);
      try {
        await this.prepareRepeat(tx, failure);
        return await work(tx);
      } catch (error) {
        failure = await this.rollback(tx, error);
        if (failure instanceof Fault || !(await retries.waitAfter(failure))) throw failure;
        await beforeRepeat?.(failure);
      }
    }
  }

  /** Makes ready for a writer that is opened again, which needs an epoch that it has not had and all its chunks committed. */
  async prepareReopening(epoch: number, cause: unknown): Promise<void> {
    if (this.#held) throw atomicStepLost(cause);
    if (this.claim.checkpoint.epoch === epoch) await this.reclaim(cause);
  }

  /**
   * Raises the epoch, which shuts out whatever the old connection may still deliver, and reads the checkpoint. It
   * fails if the step has a new owner. Returns whether the commit that was `inDoubt` is there.
   */
  async reclaim(cause: unknown, inDoubt = false): Promise<boolean> {
    const run = this.#run;
    const { checkpoint, counts } = this.claim;
    try {
      run.scope.signal.throwIfAborted();
      run.scope.log.warn(`Finding out what has committed: ${messageOf(cause)}`);
      await this.claim.evict();
      this.claim = await this.claim.again();
    } catch (error) {
      throw new Fault(error);
    }
    this.claim.countRollbacks(counts.rollbacks - this.claim.counts.rollbacks);
    for (const tx of this.#open) tx.options = { ...tx.options, tag: this.claim.tag };
    run.renewScope();
    const gained = this.claim.checkpoint.seq - checkpoint.seq;
    if (gained === 0 || (gained === 1 && inDoubt)) return gained === 1;
    const why = "The database no longer holds the commits that it has acknowledged, as after a failover";
    throw new Fault(cannotRepeat(`${why}. Run the job again, and it goes on from what the database holds`, cause));
  }

  /** Rolls back what is open, without waiting for a statement that may never return. */
  async abandon(): Promise<void> {
    const open = [...this.#open];
    if (this.#held && this.#open.has(this.#held.tx)) this.claim.countRollbacks(1);
    this.#open.clear();
    await Promise.all(open.map((tx) => tx.abandon()));
    if (open.length > 0) await this.claim.evict();
  }

  async #hold(held: Held): Promise<void> {
    await held.tx.settle();
    held.tx.forgetUndo();
    this.#held = held;
  }
}

function atomicStepLost(cause: unknown): Fault {
  const why = `The one transaction of this atomic step was lost: ${messageOf(cause)}`;
  return new Fault(cannotRepeat(`${why}. Nothing has committed, so run the job again`, cause));
}

/** After a lost connection or a missed fence, only a new claim can tell what the checkpoint holds. */
function needsNewClaim(error: unknown): boolean {
  return error instanceof OwnershipLostError || databaseErrorKind(error) === "connection";
}

/** The runs that have reported one. A forgotten loop may send thousands. */
const reported = new WeakSet<StepRun>();

/**
 * Fails the job and records that a statement came after its commit. A restart would go on from that commit, and so
 * complete without the statement, which is why a person has to accept it first.
 */
function reportLateStatement(run: StepRun, error: Error): void {
  if (reported.has(run)) return;
  reported.add(run);
  const { job, claim, scope } = run;
  const { instanceId, fail } = job.outermost ?? { instanceId: job.ownership.instanceId, fail: run.fail };
  const failure = toFailure(error, { step: claim.name });
  const record = (store: Store): Promise<void> =>
    recordLateStatement(store, { instanceId, stepExecutionId: claim.stepExecutionId }, failure);
  // The job may have ended and its repository been closed. If it has not, a server may admit no further connection.
  const recording = Promise.resolve()
    .then(() => openRepository(...job.ownership.store.source()))
    .then((reopened) => closeAfter(storeOf(reopened), record))
    .catch(() => record(job.ownership.store));
  // The statement's error is thrown into code that nothing awaits, where it would end the process at once.
  delayExit(
    recording.catch((cause: unknown) => scope.log.error(`A late statement could not be recorded: ${messageOf(cause)}`)),
  );
  fail(error);
  if (scope.signal.reason !== error) scope.log.error(describeFailure(failure));
}
