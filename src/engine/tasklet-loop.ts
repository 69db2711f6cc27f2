import { setImmediate as nextTurn } from "node:timers/promises";
import { verdictOf, type Tasklet, type Verdict } from "../definition/tasklet.ts";
import { settled } from "../runtime/awaitable.ts";
import type { WriteScope } from "../domain/scope.ts";
import { NO_COUNTS } from "../domain/step-execution.ts";
import { noteRemovals, takeDeclared } from "./inputs/declared-files.ts";
import { COMPLETED, STOPPED, type Result } from "./result.ts";
import type { StepRun } from "./step-run.ts";
import type { StepTransaction } from "./step-target.ts";

const ONE_COMMIT = { ...NO_COUNTS, commits: 1 };

/**
 * Calls a tasklet until it is done. Its last call commits with the seal, so it is never called again after that.
 * `makers` are the job's steps that say what they make.
 */
export async function runTasklet(
  run: StepRun,
  defined: Tasklet,
  makers?: ReadonlyMap<string, Tasklet>,
): Promise<Result> {
  const tasklet = run.job.rehearsal?.tasklet(defined) ?? defined;
  const { target, contexts } = run;
  const { reads, makes } = tasklet.options;
  const call = heedingSignal(tasklet, run.windingDown);
  if (tasklet.checks) run.inputs.role = "checked";
  const noteEnd = run.job.outermost?.tasklets.begin(run.claim.name);
  if (noteEnd) run.closing(async () => noteEnd());
  let finishFiles: (() => Promise<void>) | undefined;
  const attempt = async (tx: StepTransaction): Promise<void> => {
    contexts.protect(tx);
    if (reads !== undefined || makes !== undefined) finishFiles ??= await takeDeclared(run, tasklet);
    const verdict = await target.call(tx, call, { watch: true });
    if (finishFiles && !verdict?.repeat) await finishFiles();
    if (makers?.size && !verdict?.repeat) await noteRemovals(run, makers);
    const outcome = { seals: !verdict?.repeat, exitCode: verdict?.exitCode };
    await target.commit(tx, { ...outcome, ...contexts.toStore(), counts: ONE_COMMIT });
  };
  while (run.claim.checkpoint.phase === "working") {
    if (run.job.stopping.aborted) return STOPPED;
    const retries = run.retries("tasklet", tasklet.options.retry, true);
    const calling = target.transact(attempt, { retries, mayChangeSchema: true });
    if (tasklet.endsOnAbort) run.closing(() => settled(calling));
    await calling;
    // On SQLite nothing above has waited for the event loop, which heartbeats and signals need.
    if (run.claim.checkpoint.phase === "working") await nextTurn();
  }
  return { ...COMPLETED, code: run.claim.checkpoint.exitCode ?? COMPLETED.code };
}

/**
 * Calls the tasklet with `signal` in its scope. One that has taken the signal may have let it cut its work short and
 * swallowed the error, so after an abort its word that it is done does not count.
 */
function heedingSignal(tasklet: Tasklet, signal: AbortSignal): (scope: WriteScope) => Promise<Verdict | undefined> {
  let hasTaken = false;
  return async (scope) => {
    const result = await tasklet.run({
      ...scope,
      get signal() {
        hasTaken = true;
        return signal;
      },
    });
    const verdict = verdictOf(result);
    if (hasTaken && !verdict?.repeat) signal.throwIfAborted();
    return verdict;
  };
}
