import type { FlowGraph } from "../definition/flow-graph.ts";
import { untilAborted } from "../domain/awaitable.ts";
import type { JobExecution } from "../domain/job-execution.ts";
import { JobFailedError, JobStoppedError } from "../domain/launch-errors.ts";
import { loadExecution } from "../repository/executions.ts";
import { untilWellAfterAbort, type Abort } from "./abort.ts";
import { runFlow } from "./flow-runner.ts";
import { combineListeners } from "./hooks.ts";
import type { JobRun } from "./job-run.ts";
import { endingOf, failedAfter, resultOf, type Result } from "./result.ts";

/** Runs a job execution that has been started: the heartbeat, the hooks, the flow, and the transaction that ends it. */
export async function runJob(run: JobRun, graph: FlowGraph, abort: Abort): Promise<JobExecution> {
  const { job, ownership } = run;
  const hooks = combineListeners(run.listeners);
  const load = (): Promise<JobExecution> => loadExecution(ownership.store, ownership.executionId);
  let result: Result;
  ownership.keepAlive({ onStopRequested: () => run.stop(), onLost: (error) => abort.abort(error) });
  abort.after(job.timeout, `Job "${job.name}"`);
  try {
    try {
      if (hooks.beforeJob) await untilAborted(hooks.beforeJob(await load()), abort.signal);
      result = await runFlow(run, graph, abort.signal);
    } catch (error) {
      result = resultOf(error, {});
    }
    try {
      if (hooks.afterJob) await untilWellAfterAbort(hooks.afterJob(asEnded(await load(), result)), abort.signal);
    } catch (error) {
      result = failedAfter(result, error, {});
    }
    await ownership.end(endingOf(result));
  } finally {
    ownership.stopHeartbeat();
  }

  const execution = await load();
  if (result.status === "FAILED") throw new JobFailedError(execution, result.error);
  if (result.status === "STOPPED") throw new JobStoppedError(execution);
  return execution;
}

function asEnded(execution: JobExecution, result: Result): JobExecution {
  const { status, exitStatus, failures } = endingOf(result);
  return { ...execution, status, exitStatus, endTime: new Date(), failures: [...execution.failures, ...failures] };
}
