import type { FlowGraph } from "../definition/flow-graph.ts";
import { settled, untilAborted } from "../runtime/awaitable.ts";
import type { JobExecution } from "../domain/job-execution.ts";
import { JobFailedError, JobStoppedError } from "../domain/launch-errors.ts";
import { createLog } from "../secrets/log.ts";
import { reach } from "../runtime/protocol-points.ts";
import { loadExecution } from "../repository/history/executions.ts";
import { isLateStatement } from "../domain/failure.ts";
import { LateStatementError } from "../errors/errors.ts";
import { failEnded } from "../repository/launches/late-statements.ts";
import { exitDelays } from "../runtime/exit-delay.ts";
import { Abort, untilWellAfterAbort } from "./abort.ts";
import { runFlow } from "./flow-runner.ts";
import { storeChanges } from "./flow-trail.ts";
import { combineListeners } from "./hooks.ts";
import type { JobRun } from "./job-run.ts";
import { endingOf, failedAfter, resultOf, type Result } from "./result.ts";

/** Runs a job execution that has been started: the heartbeat, the locks, the hooks, the flow, and the transaction that ends it. */
export async function runJob(run: JobRun, graph: FlowGraph, abort: Abort): Promise<JobExecution> {
  const { job, ownership } = run;
  const hooks = combineListeners(run.listeners);
  const load = (): Promise<JobExecution> => loadExecution(ownership.store, ownership.executionId);
  const windDown = new Abort(abort.signal, run.stopping);
  let result: Result;
  reach("job started");
  ownership.keepAlive({ onStopRequested: () => run.stop(), onLost: (error) => abort.abort(error) });
  abort.after(job.timeout, `Job "${job.name}"`);
  try {
    try {
      const log = createLog(run.log, { job: job.name, executionId: ownership.executionId });
      await run.locks.acquire(log, windDown.signal);
      if (hooks.beforeJob) await untilAborted(hooks.beforeJob(await load()), abort.signal);
      result = await runFlow(run, graph, abort.signal);
    } catch (error) {
      result = resultOf(error, {});
    }
    try {
      await exitDelays();
      if (hooks.afterJob) {
        const running = await load();
        result = lateStatementIn(running, result) ?? result;
        await untilWellAfterAbort(hooks.afterJob(asEnded(running, result)), abort.signal);
      }
    } catch (error) {
      result = failedAfter(result, error, {});
    }
    reach("before job ends");
    // A stop from outside, as at a deployment, is restarted without thought. That must not pass a stop() of the flow's.
    const released = run.pending.release("", result.status === "STOPPED" && !windDown.signal.aborted);
    await ownership.end(endingOf(result), (tx) => storeChanges(ownership.store, tx, run.outer ? [] : released));
    run.outer?.hold(released);
    reach("job ended");
  } finally {
    ownership.stopHeartbeat();
    windDown.release();
    // The locks have ended with the lease. This only clears their rows away.
    await settled(run.locks.release());
  }

  await exitDelays();
  let execution = await load();
  const late = lateStatementIn(execution, result);
  if (late) {
    await failEnded(ownership.store, execution.id, late.description ?? "");
    [result, execution] = [late, await load()];
  }
  if (result.status === "FAILED") throw new JobFailedError(execution, result.error);
  if (result.status === "STOPPED") throw new JobStoppedError(execution);
  return execution;
}

/** The failure that takes the place of `result`, if a late statement has been recorded and has not failed a step. */
function lateStatementIn({ failures }: JobExecution, result: Result): Result | undefined {
  const late = result.status === "FAILED" ? undefined : failures.find(isLateStatement);
  return late && resultOf(new LateStatementError(late.message), { step: late.step });
}

function asEnded(execution: JobExecution, result: Result): JobExecution {
  const { status, exitStatus, failures } = endingOf(result);
  return { ...execution, status, exitStatus, endTime: new Date(), failures: [...execution.failures, ...failures] };
}
