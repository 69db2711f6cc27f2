import type { BatchStatus } from "./batch-status.ts";
import type { ContextEntries } from "./execution-context.ts";
import type { ExitStatus } from "./exit-status.ts";
import type { Failure } from "./failure.ts";
import type { JobInstance } from "./job-instance.ts";
import type { JobParameters } from "./job-parameters.ts";
import type { StepExecution } from "./step-execution.ts";

/** A JobExecution as lists show it, without its steps, context and failures. */
export interface JobExecutionSummary {
  readonly id: number;
  readonly instance: JobInstance;
  readonly parameters: JobParameters;
  readonly status: BatchStatus;
  readonly exitStatus: ExitStatus;
  readonly createTime: Date;
  readonly startTime: Date | null;
  readonly endTime: Date | null;
  readonly lastUpdated: Date;
}

/** One attempt at a JobInstance, as it was stored when it was read. */
export interface JobExecution extends JobExecutionSummary {
  readonly context: ContextEntries;
  /** Set for a job's listeners in a dry run, whose execution is not stored. */
  readonly dryRun?: true;
  /** Every failure, the steps' too, in the order in which they happened. */
  readonly failures: readonly Failure[];
  /** The steps that this execution ran, in the order in which they started. */
  readonly steps: readonly StepExecution[];
}
