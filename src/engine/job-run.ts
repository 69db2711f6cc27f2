import type { FlowGraph } from "../definition/flow-graph.ts";
import type { JobStep } from "../definition/flow.ts";
import type { Job } from "../definition/job.ts";
import type { JobListener } from "../definition/listeners.ts";
import { isLateStatement } from "../domain/failure.ts";
import type { JobExecution } from "../domain/job-execution.ts";
import type { JobParameters } from "../domain/job-parameters.ts";
import { JobFailedError, JobStoppedError } from "../domain/launch-errors.ts";
import type { PlannedPartition } from "../domain/partition.ts";
import { LateStatementError } from "../errors/errors.ts";
import type { TargetRequest } from "../repository/checkpoints/target-checkpoint.ts";
import { loadExecution } from "../repository/history/executions.ts";
import { failEnded } from "../repository/launches/control.ts";
import { markForRecovery } from "../repository/launches/crashes.ts";
import type { Ownership } from "../repository/launches/ownership.ts";
import { settled, untilAborted } from "../runtime/awaitable.ts";
import { exitDelays } from "../runtime/exit-delay.ts";
import { reach } from "../runtime/protocol-points.ts";
import { createLog, type LogEntry } from "../secrets/log.ts";
import { Abort, untilWellAfterAbort } from "./abort.ts";
import type { Rehearsal } from "./dry-run/rehearsal.ts";
import { runFlow } from "./flow-runner.ts";
import type { PendingChange, PendingChanges } from "./flow-trail.ts";
import { combineListeners } from "./hooks.ts";
import type { TaskletTimes } from "./inputs/tasklet-times.ts";
import type { LockScope } from "./lock-scope.ts";
import { endingOf, failedAfter, resultOf, type Result } from "./result.ts";

/** What a step is given by the job execution that it belongs to, in whichever thread or process it runs. */
export interface StepHost {
  readonly job: Job;
  readonly params: JobParameters;
  readonly instance: TargetRequest["instance"];
  readonly onMismatch: TargetRequest["onMismatch"];
  readonly ownership: Ownership;
  /** Set in a dry run. */
  readonly rehearsal?: Rehearsal | undefined;
  /** Set where this is the run of one partition, which has an ownership of its own. */
  readonly part?: { readonly step: string; readonly partition: PlannedPartition };
  /** The job that was launched, which this one may be nested in. Unknown in a partition's own thread or process. */
  readonly outermost?: {
    readonly instanceId: number;
    readonly fail: (error: unknown) => void;
    readonly tasklets: TaskletTimes;
  };
  /** The launcher's listeners, then the job's. */
  readonly listeners: readonly JobListener[];
  readonly log: (entry: LogEntry) => void;
  /** Aborts when the job is to stop after the work in hand. */
  readonly stopping: AbortSignal;
  stop(): void;
}

/** The job step that a nested job runs in. */
export interface OuterStep {
  /** The key of the step's visit, to which the nested job's instance belongs. */
  readonly key: string;
  readonly step: JobStep;
  readonly signal: AbortSignal;
  readonly locks: LockScope;
  readonly outermost: StepHost["outermost"];
  /** Takes over what the nested job still held at its end. */
  hold(changes: readonly PendingChange[]): void;
}

/** What the steps of one job execution share. */
export interface JobRun extends StepHost {
  readonly locks: LockScope;
  readonly pending: PendingChanges;
  readonly outer: OuterStep | undefined;
  /** Whether a server is to resume the job if it stops now. */
  isToResume(): boolean;
  runNested(job: Job, params: JobParameters, outer: OuterStep): Promise<JobExecution>;
}

/** Runs a job execution that has been started: the heartbeat, the locks, the hooks, the flow, and the transaction that ends it. */
export async function runJob(run: JobRun, graph: FlowGraph, abort: Abort): Promise<JobExecution> {
  const { job, ownership } = run;
  const hooks = combineListeners(run.listeners);
  const load = async (): Promise<JobExecution> => ({
    ...(await loadExecution(ownership.store, ownership.executionId)),
    ...(run.rehearsal && { dryRun: true }),
  });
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
        const { failures, ...ending } = endingOf(result);
        const ended = { ...running, ...ending, endTime: new Date(), failures: [...running.failures, ...failures] };
        await untilWellAfterAbort(hooks.afterJob(ended), abort.signal);
      }
    } catch (error) {
      result = failedAfter(result, error, {});
    }
    reach("before job ends");
    // A stop from outside, as at a deployment, is restarted without thought. That must not pass a stop() of the flow's.
    const released = run.pending.release("", result.status === "STOPPED" && !windDown.signal.aborted);
    const isToResume = run.isToResume();
    await ownership.end(endingOf(result), (tx) => {
      if (!run.outer) for (const { write } of released) write(tx);
      if (result.status === "STOPPED" && isToResume) tx.defer(markForRecovery(ownership.store, ownership));
    });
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
