import { BatchError } from "../errors/errors.ts";
import type { BatchStatus } from "./batch-status.ts";
import { describeFailure, type Failure } from "./failure.ts";
import type { Reject } from "./reject.ts";
import type { StepScope } from "./scope.ts";
import type { Row } from "./sql.ts";
import type { StepCounts, StepExecution } from "./step-execution.ts";
import type { Transaction } from "./transaction.ts";

/** What a job would do. All records in it are in their JSON form, with sensitive fields masked. */
export interface DryRunReport {
  readonly job: string;
  readonly status: BatchStatus;
  readonly exitCode: string;
  /** The most records that each step and partition has read. */
  readonly limit: number | null;
  /** In the order in which they started, with those of nested jobs. */
  readonly steps: readonly DryRunStep[];
  readonly files: readonly FileChange[];
  readonly failures: readonly Failure[];
}

/** A partitioned step has the rejects, samples and rows of its partitions, and a step in a loop has them at its first visit. */
export interface DryRunStep
  extends Omit<StepCounts, "commits" | "rollbacks">, Pick<StepExecution, "name" | "partition"> {
  readonly job: string;
  readonly status: BatchStatus;
  readonly exitCode: string;
  /** What the dry run has left out, such as a program. */
  readonly note: string | null;
  /** The first hundred. */
  readonly rejects: readonly Pick<Reject, "phase" | "error" | "source" | "line" | "raw" | "item">[];
  readonly samples: readonly RecordSample[];
  /** The first rows that its table writers would change. */
  readonly rows: readonly RowChange[];
}

/** A record as it was read, and the item that the writer was given for it. */
export interface RecordSample {
  readonly source: string | null;
  readonly line: number | null;
  readonly read: unknown;
  readonly written: unknown;
}

/** The columns that an item sets, before and after. `before` is null for a new row, and `after` for one that is deleted. */
export interface RowChange {
  readonly table: string;
  readonly before: Row | null;
  readonly after: Row | null;
}

/** A move removes one file and writes another. */
export interface FileChange {
  readonly path: string;
  readonly action: "write" | "remove";
  /** In bytes. */
  readonly size: number;
}

/** The job has failed or stopped in a dry run. `report` says how far it came. */
export class DryRunFailedError extends BatchError {
  readonly report: DryRunReport;

  constructor(report: DryRunReport, cause: unknown) {
    const failure = report.failures.at(-1);
    const what = report.status === "STOPPED" ? "stopped" : "failed";
    const why = failure ? describeFailure(failure) : `Its exit code is ${report.exitCode}.`;
    super("DRY_RUN_FAILED", `Job "${report.job}" ${what} in its dry run. ${why}`, { cause });
    this.report = report;
  }
}

/** The report of a dry run, also of one in which the job has failed. */
export function reportAnyway(run: Promise<DryRunReport>): Promise<DryRunReport> {
  return run.catch((error: unknown) => {
    if (error instanceof DryRunFailedError) return error.report;
    throw error;
  });
}

/** Takes a table writer's first rows for the report. */
export interface RowSampler {
  /** How many more it wants. */
  readonly wanted: number;
  /** They count if `tx` commits. `keyOf` gives the key of the item from which a column is written. */
  add(tx: Transaction, changes: readonly RowChange[], keyOf: (column: string) => string): void;
}

const ROW_SAMPLER = Symbol.for("batchwright.rowSampler");

/** The part of a scope from which {@link rowSamplerOf} gets it back. */
export function rowSamplerScope(sampler: RowSampler): object {
  return { [ROW_SAMPLER]: sampler };
}

/** Undefined outside a dry run. */
export function rowSamplerOf(scope: StepScope): RowSampler | undefined {
  return ROW_SAMPLER in scope ? (scope[ROW_SAMPLER] as RowSampler) : undefined;
}
