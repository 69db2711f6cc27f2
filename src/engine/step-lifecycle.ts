import type { DatabaseTransaction } from "../database/database-transaction.ts";
import type { StepDatabases } from "../definition/step-database.ts";
import type { StepOptions } from "../definition/step.ts";
import { verdictOf } from "../definition/tasklet.ts";
import { untilAborted } from "../runtime/awaitable.ts";
import { messageOf, OwnershipLostError } from "../errors/errors.ts";
import { COMPLETED_WITH_SKIPS } from "../domain/exit-status.ts";
import { reach } from "../runtime/protocol-points.ts";
import { Retries } from "../domain/retry.ts";
import { totalSkips } from "../domain/step-execution.ts";
import { claimStep, type ClaimRequest } from "../repository/checkpoints/claim.ts";
import type { ContextTexts } from "../repository/checkpoints/checkpoint-store.ts";
import { fenceDisplaced } from "../repository/checkpoints/target-fence.ts";
import { Abort, untilWellAfterAbort } from "./abort.ts";
import { Doubt, Fault } from "./faults.ts";
import { combineListeners, wrapped } from "./hooks.ts";
import type { StepHost } from "./job-run.ts";
import type { LockScope } from "./lock-scope.ts";
import { endingOf, failedAfter, resultOf, type Result } from "./result.ts";
import { StepRun } from "./step-run.ts";

export interface StepPlan extends Pick<ClaimRequest, "name" | "kind" | "reopen" | "visit"> {
  readonly databases: StepDatabases;
  readonly options: StepOptions;
  readonly locks: LockScope;
  readonly signal: AbortSignal;
  /** Whether anything tells a completion with skips from one without. */
  readonly tellsSkips: boolean;
  /** Whether the work is other steps, which end by themselves on an abort and must be waited for. */
  readonly isContainer: boolean;
  /** Does the step's work from its checkpoint. It is called again, with a new run, after a commit in doubt. */
  work(run: StepRun): Promise<Result>;
  /** Given the outcome, returns what is to be written in the transaction that stores it. */
  alongside(result: Result, run: StepRun): (tx: DatabaseTransaction, jobContextChanges: string) => void;
}

/** Runs one step execution: the claim, the locks, the hooks, the work, and the transaction that ends it. */
export async function runStep(job: StepHost, plan: StepPlan): Promise<Result> {
  const { name, options } = plan;
  const hooks = combineListeners([...job.listeners, ...(options.listeners ?? [])]);
  const { ownership, instance, onMismatch } = job;
  const { business } = ownership.store;
  const usual = await business.open(plan.databases.usual);
  const target = await business.target(plan.databases.target);
  const request = { ...plan, instance, target, onMismatch, startLimit: options.startLimit };
  const abort = new Abort(plan.signal);
  const claim = async (): Promise<StepRun> =>
    new StepRun(job, await claimStep(ownership, request), usual, hooks, abort.signal);
  try {
    const lifecycle = new StepLifecycle(plan, await claim(), claim, abort.signal);
    reach("step claimed", name);
    abort.after(options.timeout, `Step "${name}"`);
    return await lifecycle.run(async ({ scope, windingDown }) => {
      await plan.locks.acquire(scope.log, windingDown);
      if (target) await fenceDisplaced(ownership, target.database);
    });
  } finally {
    abort.release();
    // The step can commit nothing more, even if it has timed out and its code still runs.
    await plan.locks.release();
  }
}

class StepLifecycle {
  readonly #plan: StepPlan;
  readonly #claim: () => Promise<StepRun>;
  readonly #signal: AbortSignal;
  #run: StepRun;

  constructor(plan: StepPlan, first: StepRun, claim: () => Promise<StepRun>, signal: AbortSignal) {
    this.#plan = plan;
    this.#run = first;
    this.#claim = claim;
    this.#signal = signal;
  }

  /** A failure of `takeLocks` is the step's own. */
  async run(takeLocks: (run: StepRun) => Promise<void>): Promise<Result> {
    try {
      const worked = await takeLocks(this.#run)
        .then(() => this.#work())
        .catch((error: unknown) =>
          resultOf(error, { step: this.#plan.name, ...(!(error instanceof Fault) && this.#run.whereabouts()) }),
        );
      if (worked.status !== "COMPLETED") await this.#run.dispose();
      const { result, contexts } = await this.#conclude(worked);
      reach("before step ends", this.#plan.name);
      await this.#run.claim.end(endingOf(result), this.#plan.alongside(result, this.#run), contexts);
      reach("step ended", this.#plan.name);
      return { ...result, failures: [] };
    } finally {
      await this.#run.dispose();
    }
  }

  async #work(): Promise<Result> {
    const { job, hooks, scope, contexts, claim } = this.#run;
    const firstSeq = claim.checkpoint.seq;
    await untilAborted(hooks.beforeStep?.(scope), scope.signal);
    const prepared = contexts.snapshot();
    let patience = this.#patience();
    for (;;) {
      const { seq } = this.#run.claim.checkpoint;
      try {
        const working = wrapped(job.listeners, scope.step, () => this.#plan.work(this.#run));
        return await (this.#plan.isContainer ? working : untilAborted(working, this.#run.scope.signal));
      } catch (error) {
        if (!(error instanceof Doubt)) throw error;
        if (this.#run.claim.checkpoint.seq > seq) patience = this.#patience();
        await this.#claimAgain(error, patience);
        if (this.#run.claim.checkpoint.seq === firstSeq) this.#run.contexts.restore(prepared);
      }
    }
  }

  /** Drops all that is in memory, and reads what the database really holds. */
  async #claimAgain(doubt: Doubt, patience: Retries): Promise<void> {
    const { rollbacks } = this.#run.claim.counts;
    await this.#run.dispose();
    // A missed fence needs no wait. The claim fails if the step has a new owner, and finds a lost commit if not.
    if (!(doubt.cause instanceof OwnershipLostError) && !(await patience.waitAfter(doubt.cause))) throw doubt;
    this.#run = await this.#claim();
    this.#run.claim.countRollbacks(rollbacks - this.#run.claim.counts.rollbacks);
  }

  #patience(): Retries {
    const { job, scope } = this.#run;
    return new Retries({
      patience: job.ownership.store.database.patience,
      signal: this.#signal,
      onRetry: ({ error }) => scope.log.warn(`Going back to the last commit: ${messageOf(error)}`),
    });
  }

  /** Settles the exit code, and gives `afterStep` its say. */
  async #conclude(worked: Result): Promise<{ result: Result; contexts?: ContextTexts }> {
    const { hooks, scope, contexts, progress } = this.#run;
    const hasSkips = this.#plan.tellsSkips && totalSkips(progress.totals) > 0;
    const result = hasSkips && worked.code === "COMPLETED" ? { ...worked, code: COMPLETED_WITH_SKIPS } : worked;
    const event = { ...progress, ...endingOf(result) };
    try {
      if (result.status !== "COMPLETED") {
        // The hook may well report the failure over the network, so it gets a signal that has not aborted.
        const reporting = hooks.afterStep?.(event, { ...scope, signal: new AbortController().signal });
        if (reporting) await untilWellAfterAbort(reporting, this.#signal);
        return { result };
      }
      const answers = hooks.afterStep ? await untilAborted(hooks.afterStep(event, scope), scope.signal) : [];
      const code = answers.map((answer) => verdictOf(answer)?.exitCode).findLast(Boolean) ?? result.code;
      return { result: { ...result, code }, contexts: contexts.toStore() };
    } catch (error) {
      return { result: failedAfter(result, error, { step: this.#plan.name }) };
    }
  }
}
