import type { StepProgress } from "../definition/listeners.ts";
import type { StepAddress } from "../definition/step-address.ts";
import type { DatabaseTransaction } from "../database/database-transaction.ts";
import type { Database } from "../database/database.ts";
import { guarded } from "../database/guarded-transaction.ts";
import { settled, type Awaitable } from "../runtime/awaitable.ts";
import { databaseErrorKind, isTransient } from "../domain/error-kinds.ts";
import { messageOf, OwnershipLostError } from "../errors/errors.ts";
import type { FailureSite } from "../domain/failure.ts";
import { createLog } from "../secrets/log.ts";
import type { RetryPolicy } from "../domain/policies.ts";
import { reach } from "../runtime/protocol-points.ts";
import { Retries } from "../domain/retry.ts";
import type { StepScope, WriteScope } from "../domain/scope.ts";
import { NO_COUNTS, type Phase, type StepCounts } from "../domain/step-execution.ts";
import { placeOf, withPlaces } from "../item/idempotency-key.ts";
import { messageScope } from "../repository/messages/message-store.ts";
import type { Advance, StepClaim } from "../repository/checkpoints/step-claim.ts";
import { Abort, Cancellation, settlesWithin } from "./abort.ts";
import { databaseScope } from "./database-scope.ts";
import { Doubt, Fault } from "./faults.ts";
import type { Hooks } from "./hooks.ts";
import type { StepHost } from "./job-run.ts";
import { reportLateStatement } from "./late-statement.ts";
import { PhaseClock } from "./phase-clock.ts";
import { StepContexts } from "./step-contexts.ts";

/** How long a reader or writer that may be stuck gets to close. */
const CLOSE_GRACE_MS = 1000;

export interface TransactOptions {
  /** The commit of the chunk before. */
  readonly after?: Promise<void> | undefined;
  /** The error of the attempt before. */
  readonly retrying?: unknown;
  /** For a tasklet. On MySQL, where such a change commits by itself, no other transaction may make one. */
  readonly mayChangeSchema?: boolean;
}

/** A step at work under one claim. All that it holds in memory is dropped with it. */
export class StepRun {
  readonly job: StepHost;
  readonly claim: StepClaim;
  readonly hooks: Hooks;
  readonly contexts: StepContexts;
  readonly scope: StepScope;
  readonly clock = new PhaseClock();
  /** Aborts when `scope.signal` does, and also when the job is to stop. */
  readonly windingDown: AbortSignal;
  /** Where the step is, for an error that comes from outside, such as a timeout. */
  whereabouts: () => FailureSite = () => ({});
  #fraction: number | undefined;
  #carried: StepCounts | undefined;
  readonly #abort: Abort;
  readonly #windDown: Abort;
  readonly #transactions = new Set<DatabaseTransaction>();
  readonly #closers = new Set<() => Awaitable<void>>();
  /** It has every key that a call adds, because V8 copies an object quickly only if it gains none. */
  readonly #callScope: StepScope & { readonly tx: undefined };
  #hasWatched = false;

  constructor(job: StepHost, claim: StepClaim, usual: Database, hooks: Hooks, signal: AbortSignal) {
    const { instanceId, executionId } = job.ownership;
    const { key, epoch } = claim.checkpoint;
    const partition = job.part?.partition;
    this.job = job;
    this.claim = claim;
    this.hooks = hooks;
    this.contexts = new StepContexts(claim);
    this.#abort = new Abort(signal);
    this.#windDown = new Abort(this.#abort.signal, job.stopping);
    this.windingDown = this.#windDown.signal;
    this.scope = {
      params: job.params,
      context: this.contexts.step,
      jobContext: this.contexts.job,
      signal: this.#abort.signal,
      log: createLog(job.log, {
        job: job.job.name,
        executionId,
        step: claim.name,
        ...(partition && { partition: partition.name }),
      }),
      step: {
        job: job.job.name,
        name: claim.name,
        instanceId,
        executionId,
        key,
        epoch,
        ...(partition && {
          partition,
          parent: job.part?.step,
          parentKey: `${job.ownership.store.id} ${instanceId} ${job.part?.step}`,
        }),
      },
      ...databaseScope(job.ownership, usual, claim.database),
      ...messageScope(claim.messages),
    };
    this.#callScope = withPlaces({ ...this.scope, tx: undefined }, (item) => placeOf(this.scope, item));
  }

  /** Where another thread or process finds this step. */
  get address(): StepAddress {
    const { job, params, part } = this.job;
    return { module: job.module, job: job.name, params, step: this.claim.name, ...part };
  }

  get progress(): StepProgress {
    const { counts, checkpoint } = this.claim;
    return {
      step: this.scope.step,
      counts,
      carried: this.#carried ?? NO_COUNTS,
      totals: checkpoint.totals,
      fraction: this.#fraction,
      time: { ...this.clock.time },
    };
  }

  /** Ends the run with `error`, whatever it is waiting for. */
  readonly fail = (error: unknown): void => this.#abort.abort(error);

  /** Tracks the failures of one piece of work. Work in a transaction also waits out the database's passing faults. */
  retries(phase: Phase | "tasklet", policy: RetryPolicy | undefined, waitsOutDatabase = false): Retries {
    return new Retries({
      policy,
      patience: waitsOutDatabase ? this.job.ownership.store.database.patience : undefined,
      signal: this.windingDown,
      onRetry: async (event) => {
        this.scope.log.warn(`Attempt ${event.attempt} failed, and is made again: ${messageOf(event.error)}`, { phase });
        await this.hooks.onRetry?.({ ...event, phase }, this.scope);
      },
    });
  }

  /** Gives `work` a transaction to commit, and rolls it back if `work` throws. */
  async transact<T>(work: (tx: DatabaseTransaction) => Promise<T>, options: TransactOptions = {}): Promise<T> {
    this.scope.signal.throwIfAborted();
    const tx = this.claim.begin(options.after, options.mayChangeSchema);
    this.#transactions.add(tx);
    try {
      // Code that uses SQLite synchronously cannot wait for the lock, so after a conflict it is taken first.
      if (options.retrying && databaseErrorKind(options.retrying) === "conflict" && tx.driver.beginNow) await tx.open();
      return await work(tx);
    } catch (error) {
      await tx.rollback();
      await options.after;
      this.claim.countRollbacks(1);
      const failure = tx.failure?.error;
      const kind = databaseErrorKind(failure);
      // A hook's error is not retried, but a deadlock in its statement is the transaction's trouble and passes.
      const hitHook = kind === "conflict" && error instanceof Fault && isTransient(error);
      throw failure instanceof OwnershipLostError || kind === "connection" || hitHook ? new Doubt(failure) : error;
    } finally {
      this.#transactions.delete(tx);
    }
  }

  /** Calls user code with a guarded handle on `tx`. */
  call<T>(tx: DatabaseTransaction, work: (scope: WriteScope) => Awaitable<T>, mayAwait = true): Promise<T> {
    this.scope.signal.throwIfAborted();
    const watch = mayAwait && !this.#hasWatched;
    this.#hasWatched ||= watch;
    return guarded(tx, { watch, onStray: (error) => reportLateStatement(this, error) }, (handle) =>
      work({ ...this.#callScope, tx: handle }),
    );
  }

  /** Takes the contexts back to what they are now if `tx` rolls back past this point. */
  protectContexts(tx: DatabaseTransaction): void {
    const snapshot = this.contexts.snapshot();
    tx.onRollback(() => this.contexts.restore(snapshot));
  }

  /** Commits `tx` with the checkpoint. */
  async commit(tx: DatabaseTransaction, advance: Advance, fraction?: number): Promise<void> {
    this.scope.signal.throwIfAborted();
    reach(advance.seals ? "before seal" : "before commit", this.claim.name);
    await this.claim.commit(tx, advance);
    reach(advance.seals ? "after seal" : "after commit", this.claim.name);
    this.#fraction = fraction;
    if (this.claim.stopRequested) this.job.stop();
    try {
      for (const action of tx.afterCommit) await action();
    } catch (error) {
      throw new Fault(error);
    }
    if (advance.counts.commits > 0 && this.hooks.afterChunk) await this.hooks.afterChunk(this.progress);
  }

  /** For a step whose work others commit: takes `totals` as its counts, and tells its listeners. The first call comes before any work. */
  async report(totals: StepCounts, fraction: number): Promise<void> {
    this.#carried ??= totals;
    const hasAdvanced = totals.commits > this.claim.counts.commits;
    await this.claim.adopt(totals);
    this.#fraction = fraction;
    if (hasAdvanced) await this.hooks.afterChunk?.(this.progress);
  }

  /** Has `close` called when the run is disposed of, unless the returned function has called it before. */
  closing(close: () => Awaitable<void>): () => Promise<void> {
    // A reader or writer that opened too late is closed at once.
    if (this.scope.signal.aborted) void settled((async () => close())());
    else this.#closers.add(close);
    this.scope.signal.throwIfAborted();
    return async () => {
      if (this.#closers.delete(close)) await close();
    };
  }

  /** Rolls back what is open, and closes what is not closed. Work that is still under way can change nothing more. */
  async dispose(): Promise<void> {
    const mayBeStuck = this.scope.signal.aborted;
    this.fail(new Cancellation("The step has ended."));
    this.#abort.release();
    this.#windDown.release();
    const open = [...this.#transactions];
    await Promise.all(open.map((tx) => tx.abandon()));
    if (open.length > 0) await this.claim.evict();
    for (const close of [...this.#closers].reverse()) {
      const closed = (async () => close())().catch((error: unknown) =>
        this.scope.log.warn(`Closing failed too: ${messageOf(error)}`),
      );
      await (mayBeStuck ? settlesWithin(closed, CLOSE_GRACE_MS) : closed);
    }
    this.#closers.clear();
  }
}
