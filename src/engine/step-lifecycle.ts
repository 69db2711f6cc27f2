import { within } from "../database/ambient.ts";
import type { DatabaseTransaction } from "../database/database-transaction.ts";
import type { Database } from "../database/database.ts";
import { allSteps, planJob } from "../definition/flow-graph.ts";
import type { StepDatabases, StepOptions, UndoOption } from "../definition/step.ts";
import { verdictOf } from "../definition/tasklet.ts";
import { COMPLETED_WITH_SKIPS } from "../domain/exit-status.ts";
import { totalSkips } from "../domain/step-execution.ts";
import type { ContextTexts } from "../repository/checkpoints/checkpoint-store.ts";
import { claimStep, type ClaimRequest } from "../repository/checkpoints/step-claim.ts";
import { fenceDisplaced } from "../repository/checkpoints/target-checkpoint.ts";
import { untilAborted } from "../runtime/awaitable.ts";
import { reach } from "../runtime/protocol-points.ts";
import { ageMilliseconds } from "../values/duration.ts";
import { Abort, untilWellAfterAbort } from "./abort.ts";
import { Fault } from "./faults.ts";
import { combineListeners, wrapped } from "./hooks.ts";
import type { StepHost } from "./job-run.ts";
import type { LockScope } from "./lock-scope.ts";
import { endingOf, failedAfter, resultOf, type Result } from "./result.ts";
import { StepRun } from "./step-run.ts";

export interface StepPlan extends Pick<ClaimRequest, "name" | "kind" | "reopen" | "visit"> {
  readonly databases: StepDatabases;
  readonly options: StepOptions & UndoOption;
  readonly locks: LockScope;
  readonly signal: AbortSignal;
  /** Whether anything tells a completion with skips from one without. */
  readonly tellsSkips: boolean;
  /** Whether the work is other steps, which end by themselves on an abort and must be waited for. */
  readonly isContainer: boolean;
  /** Does the step's work from its checkpoint. */
  work(run: StepRun): Promise<Result>;
  /** Given the outcome, returns what is to be written in the transaction that stores it. */
  alongside(result: Result, run: StepRun): (tx: DatabaseTransaction, jobContextChanges: string) => void;
}

function hasUndoFunction({ options }: { readonly options: object }): boolean {
  return "undo" in options && typeof options.undo === "function";
}

/** Runs one step execution: the claim, the locks, the hooks, the work, and the transaction that ends it. */
export async function runStep(job: StepHost, plan: StepPlan): Promise<Result> {
  const { name, options } = plan;
  const hooks = combineListeners([...job.listeners, ...(options.listeners ?? [])]);
  const { ownership, instance, onMismatch } = job;
  const { business } = ownership.store;
  const usual = await business.open(plan.databases.usual);
  // What a step that holds others commits is the repository's alone.
  const target = plan.isContainer ? undefined : await business.target(plan.databases.target);
  const undoable = job.rehearsal ? undefined : job.job.undoable;
  const undo = undoable && {
    keep: Math.ceil(ageMilliseconds(undoable, "undoable")),
    step: job.part?.step ?? name,
    hasOwnUndo: options.undo !== undefined,
    jobHasUndoFunction: () => [plan, ...allSteps(planJob(job.job, job.params))].some(hasUndoFunction),
  };
  const request = { ...plan, instance, target, onMismatch, undo, startLimit: options.startLimit };
  const abort = new Abort(plan.signal);
  const ended = new AbortController();
  let run: StepRun | undefined;
  try {
    run = new StepRun(job, await claimStep(ownership, request), usual, hooks, abort.signal);
    reach("step claimed", name);
    abort.after(options.timeout, `Step "${name}"`);
    const claimed = run;
    const code = { ...job.rehearsal?.code, kind: "step", ended: ended.signal, fail: run.fail } as const;
    const worked = await within(code, () => work(claimed, plan, target?.database));
    if (worked.status !== "COMPLETED") await run.dispose();
    const { result, contexts } = await within(code, () => conclude(claimed, plan, worked, abort.signal));
    reach("before step ends", name);
    const storeInputs = await run.inputs.atEnd(run.claim.checkpoint);
    const alongside = plan.alongside(result, run);
    await run.claim.end(endingOf(result), (tx, changes) => (storeInputs?.(tx), alongside(tx, changes)), contexts);
    reach("step ended", name);
    return { ...result, failures: [] };
  } finally {
    await run?.dispose();
    abort.release();
    ended.abort();
    // The step can commit nothing more, even if it has timed out and its code still runs.
    await plan.locks.release();
  }
}

/** Takes the locks and does the work. A failure of either is the step's own. */
async function work(run: StepRun, plan: StepPlan, businessDatabase: Database | undefined): Promise<Result> {
  const { job, hooks, scope } = run;
  try {
    await plan.locks.acquire(scope.log, run.windingDown);
    if (businessDatabase) await fenceDisplaced(job.ownership, businessDatabase);
    await untilAborted(hooks.beforeStep?.(scope), scope.signal);
    const working = wrapped(job.listeners, scope.step, () => plan.work(run));
    return await (plan.isContainer ? working : untilAborted(working, scope.signal));
  } catch (error) {
    return resultOf(error, { step: plan.name, ...(!(error instanceof Fault) && run.site()) });
  }
}

/** Settles the exit code, and gives `afterStep` its say. */
async function conclude(
  { hooks, scope, contexts, progress }: StepRun,
  plan: StepPlan,
  worked: Result,
  signal: AbortSignal,
): Promise<{ result: Result; contexts?: ContextTexts }> {
  const hasSkips = plan.tellsSkips && totalSkips(progress.totals) > 0;
  const result = hasSkips && worked.code === "COMPLETED" ? { ...worked, code: COMPLETED_WITH_SKIPS } : worked;
  const event = { ...progress, ...endingOf(result) };
  try {
    if (result.status !== "COMPLETED") {
      // The hook may well report the failure over the network, so it gets a signal that has not aborted.
      const reporting = hooks.afterStep?.(event, { ...scope, signal: new AbortController().signal });
      if (reporting) await untilWellAfterAbort(reporting, signal);
      return { result };
    }
    const answers = hooks.afterStep ? await untilAborted(hooks.afterStep(event, scope), scope.signal) : [];
    const code = answers.map((answer) => verdictOf(answer)?.exitCode).findLast(Boolean) ?? result.code;
    return { result: { ...result, code }, contexts: contexts.toStore() };
  } catch (error) {
    return { result: failedAfter(result, error, { step: plan.name }) };
  }
}
