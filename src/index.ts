// Defining jobs
export {
  step,
  type ChunkStep,
  type ChunkStepOptions,
  type Items,
  type ReadItems,
  type StepBuilder,
} from "./definition/chunk-step.ts";
export { decider, flow, jobStep, split, type FlowScope, type JobStepOptions } from "./definition/flow.ts";
export type { Alerts, Deadline } from "./definition/alerts.ts";
export type { AlertReceiver } from "./domain/alert.ts";
export type { Inbox } from "./definition/inbox.ts";
export { job, type Job, type JobOptions, type Schedule, type Tick } from "./definition/job.ts";
export type { JobListener, StepListener, StepProgress, StepResult } from "./definition/listeners.ts";
export type { RemoteWorkers, Locks, Step, StepOptions, Steps } from "./definition/step.ts";
export {
  partitioned,
  type PartitionedStep,
  type PartitionedOptions,
  type PartitionResult,
  type Workers,
} from "./definition/partitioned.ts";
export { exitCode, repeat, tasklet, type Tasklet, type TaskletOptions } from "./definition/tasklet.ts";
export { end, fail, goTo, proceed, stop, type Transition } from "./definition/flow.ts";
export { command, type CommandLine, type CommandOptions } from "./operations/command-tasklet.ts";

// Readers, processors and writers
export { compositeWriter, routingWriter } from "./item/composite-writer.ts";
export { idempotencyKey } from "./item/idempotency-key.ts";
export type { ChunkProcessor, ItemProcessor } from "./item/item-processor.ts";
export { Unreadable, type Batch, type ItemReader, type OpenReader, type RejectedRecord } from "./item/item-reader.ts";
export type { ItemWriter, OpenWriter, WriteFunction } from "./item/item-writer.ts";
export { iterableReader } from "./item/iterable-reader.ts";
export { lateBound } from "./item/late-bound.ts";
export { keysetReader, type FetchAfter, type KeysetReaderOptions } from "./sql/keyset-reader.ts";
export { pagedReader, type FetchedPage, type FetchPage, type PagedReaderOptions } from "./item/paged-reader.ts";
export type { Partitioner, Plan, PlanScope } from "./item/partitioner.ts";
export type { RateLimit } from "./item/rate-limit.ts";
export { sequenceReader } from "./item/sequence-reader.ts";
export type { Throttle } from "./item/throttle.ts";
export { rejectReader } from "./repository/history/reject-reader.ts";

// Undo
export { UndoConflictError, type UndoConflict, type UndoPreview } from "./domain/undo.ts";
export type { UndoOptions } from "./operations/undo/undo.ts";

// Exact arithmetic
export { decimal, Decimal, type DecimalValue } from "./values/decimal.ts";
export type { DecimalLike } from "./values/value-kinds.ts";
export type { RoundingMode } from "./values/rounding.ts";

// What user code is given
export type { Awaitable } from "./runtime/awaitable.ts";
export type { Duration } from "./values/duration.ts";
export type { OtherKeys } from "./values/key-types.ts";
export type { ContextEntries, ExecutionContext, TypedContext } from "./domain/execution-context.ts";
export type { Log, LogEntry } from "./secrets/log.ts";
export {
  type Origin,
  BatchError,
  DatabaseError,
  DataError,
  DryRunRefusedError,
  ExecutionContextError,
  InputChangedError,
  JobDefinitionError,
  JobParametersError,
  LockTimeoutError,
  OwnershipLostError,
  ParseError,
  SkipLimitExceededError,
  StartLimitExceededError,
  TimeoutError,
  TransactionError,
  ValidationError,
} from "./errors/errors.ts";
export {
  type Backoff,
  type ErrorMatcher,
  type RetryPolicy,
  type SkipPolicy,
  retry,
  type RetryEvent,
  type RetryOptions,
} from "./domain/retry.ts";
export type { RecordPlace, StepIdentity, StepScope, WriteScope } from "./domain/scope.ts";
export type { Column, Cursor, DatabaseReader, DatabaseRef, Table, Transaction } from "./domain/transaction.ts";

// Running and inspecting jobs
export { JobLauncher, type LauncherOptions, type LaunchOptions } from "./engine/job-launcher.ts";
export type { DryRunOptions } from "./engine/dry-run/dry-run-options.ts";
export { DryRunFailedError, type DryRunReport, type DryRunStep } from "./domain/dry-run.ts";
export type { RunningJob } from "./engine/launch.ts";
export { JobOperator } from "./operations/job-operator.ts";
export type { BackfillOptions, BackfillReport, BackfillRun } from "./operations/backfill/backfill.ts";
export type { ReplayRequest } from "./operations/replay/choice.ts";
export { JobExplorer, type ExecutionFilter, type Page, type PageRequest } from "./repository/history/job-explorer.ts";
export type { JobProgress } from "./repository/history/job-progress.ts";
export { openRepository, type JobRepository, type RepositoryOptions } from "./repository/job-repository.ts";
export { repositorySchema } from "./repository/schema/schema.ts";

// What is stored
export type { BatchStatus } from "./domain/batch-status.ts";
export type { ExitStatus } from "./domain/exit-status.ts";
export type { Failure } from "./domain/failure.ts";
export type { JobExecution, JobExecutionSummary } from "./domain/job-execution.ts";
export type { JobInstance } from "./domain/job-instance.ts";
export type { JobParameters } from "./domain/job-parameters.ts";
export type { LockMode, ResourceLock } from "./domain/lock.ts";
export type { Partition, PartitionState, PlannedPartition } from "./domain/partition.ts";
export type { WatermarkState } from "./domain/watermark.ts";
export type { WorkerState } from "./domain/worker.ts";
export type { Reject, RejectReplay, Skip } from "./domain/reject.ts";
export type { StepCounts, StepExecution } from "./domain/step-execution.ts";

// Errors
export {
  EarlierInstanceError,
  JobExecutionAlreadyRunningError,
  JobExecutionError,
  JobFailedError,
  JobInstanceAlreadyCompleteError,
  JobOperationError,
  JobRestartError,
  JobStoppedError,
} from "./domain/launch-errors.ts";
