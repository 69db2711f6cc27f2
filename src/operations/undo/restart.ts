import type { Job } from "../../definition/job.ts";
import { UNDO_OF, UNDO_SKIPS, undoJobName } from "../../domain/undo.ts";
import type { JobLauncher, LaunchOptions } from "../../engine/job-launcher.ts";
import type { RunningJob } from "../../engine/launch.ts";
import { loadExecution } from "../../repository/history/executions.ts";
import type { Store } from "../../repository/job-repository.ts";

/** For the job of an undo, the job whose work it takes back. */
export const undoneJobs = new WeakMap<Job, Job>();

/** Whether executions under this name are those of one of the `jobs`, or of an undo of one. */
export function isOfAny(jobs: ReadonlyMap<string, Job>, name: string): boolean {
  return jobs.has(name) || [...jobs.keys()].some((each) => undoJobName(each) === name);
}

/** The execution itself or, for one of an undo, the last execution of the instance that it takes back. */
export async function subjectOf(
  store: Store,
  executionId: number,
): Promise<{ id: number; instanceId: number; job: string }> {
  const { parameters, instance } = await loadExecution(store, executionId);
  if (!(UNDO_OF in parameters)) return { id: executionId, instanceId: instance.id, job: instance.jobName };
  const { loadMember } = await import("../../repository/undo/undone-instances.ts");
  const { id, lastId, job } = await loadMember(store, Number(parameters[UNDO_OF]));
  return { id: lastId, instanceId: id, job };
}

/** Resumes an execution of `job`, or of an undo of it. */
export async function restartAny(
  store: Store,
  launcher: JobLauncher,
  job: Job,
  executionId: number,
  options: Omit<LaunchOptions, "next"> = {},
): Promise<RunningJob> {
  const { parameters } = await loadExecution(store, executionId);
  if (!(UNDO_OF in parameters)) return launcher.restart(job, executionId, options);
  const skipConflicts = parameters[UNDO_SKIPS] === true;
  return (await import("./undo.ts")).startUndo(store, launcher, job, executionId, {
    ...options,
    skipConflicts,
    isPreviewed: true,
  });
}
