import { setImmediate as nextTurn } from "node:timers/promises";
import { verdictOf, type Tasklet, type Verdict } from "../definition/tasklet.ts";
import { settled } from "../runtime/awaitable.ts";
import type { WriteScope } from "../domain/scope.ts";
import { NO_COUNTS } from "../domain/step-execution.ts";
import { isJudged } from "./faults.ts";
import { COMPLETED, STOPPED, type Result } from "./result.ts";
import type { StepRun } from "./step-run.ts";

const ONE_COMMIT = { ...NO_COUNTS, commits: 1 };

/** Calls a tasklet until it is done. Its last call commits with the seal, so it is never called again after that. */
export async function runTasklet(run: StepRun, tasklet: Tasklet): Promise<Result> {
  const { claim } = run;
  const call = heedingSignal(tasklet, run.windingDown);
  while (claim.checkpoint.phase === "working") {
    if (run.job.stopping.aborted) return STOPPED;
    const calling = callAndCommit(run, tasklet, call);
    if (tasklet.endsOnAbort) run.closing(() => settled(calling));
    await calling;
    // On SQLite nothing above has waited for the event loop, which heartbeats and signals need.
    if (claim.checkpoint.phase === "working") await nextTurn();
  }
  return { ...COMPLETED, code: claim.checkpoint.exitCode ?? COMPLETED.code };
}

type Call = (scope: WriteScope) => Promise<Verdict | undefined>;

/**
 * Calls the tasklet with `signal` in its scope. One that has taken the signal may have let it cut its work short and
 * swallowed the error, so after an abort its word that it is done does not count.
 */
function heedingSignal(tasklet: Tasklet, signal: AbortSignal): Call {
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

async function callAndCommit(run: StepRun, tasklet: Tasklet, call: Call): Promise<void> {
  const retries = run.retries("tasklet", tasklet.options.retry, true);
  for (let retrying: unknown; ;) {
    try {
      return await run.transact(
        async (tx) => {
          run.protectContexts(tx);
          const verdict = await run.call(tx, call);
          const outcome = { seals: !verdict?.repeat, exitCode: verdict?.exitCode };
          await run.commit(tx, { ...outcome, ...run.contexts.toStore(), counts: ONE_COMMIT });
        },
        { retrying, mayChangeSchema: true },
      );
    } catch (error) {
      if (isJudged(error) || !(await retries.waitAfter(error))) throw error;
      retrying = error;
    }
  }
}
