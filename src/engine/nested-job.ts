import type { JobStep } from "../definition/flow.ts";
import { parametersSchema } from "../definition/parameters.ts";
import { untilAborted } from "../runtime/awaitable.ts";
import { COMPLETED_WITH_SKIPS } from "../domain/exit-status.ts";
import type { JobExecution } from "../domain/job-execution.ts";
import type { JobParameters } from "../domain/job-parameters.ts";
import { JobFailedError, JobInstanceAlreadyCompleteError, JobStoppedError } from "../domain/launch-errors.ts";
import type { JobRun, OuterStep } from "./job-run.ts";
import { COMPLETED, resultOf, STOPPED, type Result } from "./result.ts";
import type { StepRun } from "./step-run.ts";

/** Runs or resumes the job inside a job step, and ends as it does. */
export async function runNestedJob(
  job: JobRun,
  { scope }: StepRun,
  step: JobStep,
  tellsSkips: boolean,
  outer: OuterStep,
): Promise<Result> {
  const { params = inherited(step, scope.params) } = step.options;
  const given = typeof params === "function" ? await untilAborted(params(scope), scope.signal) : params;
  const completed = ({ exitStatus }: JobExecution): Result => ({ ...COMPLETED, code: exitStatus.code });
  // A job tells a completion with skips only if it names that code, so it is named here for the flow that asks.
  const nested = tellsSkips ? { ...step.job, exitCodes: { [COMPLETED_WITH_SKIPS]: 0 } } : step.job;
  try {
    return completed(await job.runNested(nested, given, scope.step.key, scope.signal, outer));
  } catch (error) {
    // The process died between the end of the nested job and that of this step.
    if (error instanceof JobInstanceAlreadyCompleteError) return completed(error.execution);
    if (error instanceof JobStoppedError) return STOPPED;
    if (!(error instanceof JobFailedError)) throw error;
    return { ...resultOf(error, { step: step.name }), code: error.execution.exitStatus.code };
  }
}

function inherited(step: JobStep, outer: JobParameters): JobParameters {
  const declared = parametersSchema(step.job)?.properties;
  return declared ? Object.fromEntries(Object.entries(outer).filter(([name]) => name in declared)) : outer;
}
