import type { ExecutionContext } from "./execution-context.ts";
import type { JobParameters } from "./job-parameters.ts";
import type { Log } from "../secrets/log.ts";
import type { PlannedPartition } from "./partition.ts";
import type { DatabaseReader, DatabaseRef, Transaction } from "./transaction.ts";

/** Which run of which step this is. */
export interface StepIdentity {
  readonly job: string;
  readonly name: string;
  readonly instanceId: number;
  readonly executionId: number;
  /** Names this visit to the step: the same on every restart, and unlike any other. Safe in a file name. */
  readonly key: string;
  /** Rises each time the step is claimed. A process with a lower epoch may be alive, but can commit nothing. */
  readonly epoch: number;
  /** Inside a partition, the name of the partitioned step. */
  readonly parent?: string | undefined;
  /** Inside a partition, a key that all partitions of that step share, on every restart of the instance. */
  readonly parentKey?: string | undefined;
  /** Set inside a partition. */
  readonly partition?: PlannedPartition | undefined;
}

/** Where a record stood. */
export interface RecordPlace {
  /** The file, table or service. */
  readonly source: string;
  /** The line, or row, on which the record starts, counted from 1, if the source has such. */
  readonly line: number | undefined;
}

/** What readers, processors and listeners are given. Extend it to declare a job's `params` and contexts. */
export interface StepScope {
  readonly params: JobParameters;
  /** The step's own state. It commits with each chunk and is there again after a restart. */
  readonly context: ExecutionContext;
  /** State for later steps. It commits like `context`. */
  readonly jobContext: ExecutionContext;
  /** Aborts when the work in hand is no longer wanted: at a timeout, a cancellation or a takeover. */
  readonly signal: AbortSignal;
  readonly log: Log;
  readonly step: StepIdentity;
  /** True in a dry run. The job's code must then leave out whatever would last, apart from what it does through `tx`. */
  readonly dryRun: boolean;
  /** In a processor or a writer: where the record behind one of its items stood, if the reader tells that. */
  readonly originOf: (item: unknown) => RecordPlace | undefined;
  /** For look-ups: the database that the step's `database` option names, or else the repository's. */
  readonly database: DatabaseReader;
  /** The database on which `tx` runs. It is `database`, unless the step's writer names another. */
  readonly target: DatabaseReader;
  /** Opens a database for reading, or gives `database` if none is named. Its connections are shared and closed for you. */
  readonly connect: (database: DatabaseRef | undefined) => Promise<DatabaseReader>;
}

/** What writers are given. */
export interface WriteScope extends StepScope {
  readonly tx: Transaction;
}

/** The WriteScope of a step that has declared its scope. */
export type WithTransaction<Scope extends StepScope> = Scope & Pick<WriteScope, "tx">;
