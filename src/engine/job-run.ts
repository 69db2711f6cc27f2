import type { Job } from "../definition/job.ts";
import type { JobListener } from "../definition/listeners.ts";
import type { JobExecution } from "../domain/job-execution.ts";
import type { JobParameters } from "../domain/job-parameters.ts";
import type { LogEntry } from "../secrets/log.ts";
import type { PlannedPartition } from "../domain/partition.ts";
import type { Ownership } from "../repository/launches/ownership.ts";
import type { TargetRequest } from "../repository/checkpoints/target-checkpoint.ts";
import type { PendingChange, PendingChanges } from "./flow-trail.ts";
import type { LockScope } from "./lock-scope.ts";

/** What a step is given by the job execution that it belongs to, in whichever thread or process it runs. */
export interface StepHost {
  readonly job: Job;
  readonly params: JobParameters;
  readonly instance: TargetRequest["instance"];
  readonly onMismatch: TargetRequest["onMismatch"];
  readonly ownership: Ownership;
  /** Set where this is the run of one partition, which has an ownership of its own. */
  readonly part?: { readonly step: string; readonly partition: PlannedPartition };
  /** The job that was launched, which this one may be nested in. Unknown in a partition's own thread or process. */
  readonly outermost?: { readonly instanceId: number; readonly fail: (error: unknown) => void };
  /** The launcher's listeners, then the job's. */
  readonly listeners: readonly JobListener[];
  readonly log: (entry: LogEntry) => void;
  /** Aborts when the job is to stop after the work in hand. */
  readonly stopping: AbortSignal;
  stop(): void;
}

/** The job step that a nested job runs in. */
export interface OuterStep {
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
  /** Runs a nested job, as an instance that belongs to the step visit `parent`. */
  runNested(
    job: Job,
    params: JobParameters,
    parent: string,
    signal: AbortSignal,
    outer: OuterStep,
  ): Promise<JobExecution>;
}
