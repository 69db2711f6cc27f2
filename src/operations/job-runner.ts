import type { Job } from "../definition/job.ts";
import type { JobParameters } from "../domain/job-parameters.ts";

/** An execution that has started in a process of its own. */
export interface StartedJob {
  readonly executionId: number;
  /** Resolves when that process has ended, however it ended. It does not keep this process alive. */
  readonly exited: Promise<void>;
}

/**
 * Starts and resumes registered jobs, each in a process of its own, which cannot stall this one and outlives it.
 *
 * A refusal is a BatchError with the launch's own code, such as ALREADY_COMPLETE, ALREADY_RUNNING or
 * INVALID_JOB_PARAMETERS, or else UNKNOWN_JOB, or TOO_MANY_RUNNING while as many run as are allowed at once.
 */
export interface JobRunner {
  /** The registered jobs, by name. */
  readonly jobs: ReadonlyMap<string, Job>;
  /** As `batchwright run`. A value is passed as text, a Date in ISO form, and read as the job's schema asks. */
  start(job: string, parameters: JobParameters, options?: { readonly next?: boolean | undefined }): Promise<StartedJob>;
  /** As `batchwright restart`, with the registered job of that name and never the module that is stored. */
  restart(executionId: number): Promise<StartedJob>;
}
