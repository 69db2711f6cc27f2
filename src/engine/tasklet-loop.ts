import { setImmediate as nextTurn } from "node:timers/promises";
import { verdictOf, type Tasklet } from "../definition/tasklet.ts";
import { settled } from "../runtime/awaitable.ts";
import { NO_COUNTS } from "../domain/step-execution.ts";
import { isJudged } from "./faults.ts";
import { COMPLETED, STOPPED, type Result } from "./result.ts";
import type { StepRun } from "./step-run.ts";

const ONE_COMMIT = { ...NO_COUNTS, commits: 1 };

/** Calls a tasklet until it is done. Its last call commits with the seal, so it is never called again after that. */
export async function runTasklet(run: StepRun, tasklet: Tasklet): Promise<Result> {
  const { claim } = run;
  while (claim.checkpoint.phase === "working") {
    if (run.job.stopping.aborted) return STOPPED;
    const calling = callAndCommit(run, tasklet);
    if (tasklet.endsOnAbort) run.closing(() => settled(calling));
    await calling;
    // On SQLite nothing above has waited for the event loop, which heartbeats and signals need.
    if (claim.checkpoint.phase === "working") await nextTurn();
  }
  return { ...COMPLETED, code: claim.checkpoint.exitCode ?? COMPLETED.code };
}

async function callAndCommit(run: StepRun, tasklet: Tasklet): Promise<void> {
  const retries = run.retries("tasklet", tasklet.options.retry, true);
  for (let retrying: unknown; ;) {
    try {
      return await run.transact(
        async (tx) => {
          run.protectContexts(tx);
          const verdict = verdictOf(await run.call(tx, (scope) => tasklet.run({ ...scope, signal: run.windingDown })));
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
