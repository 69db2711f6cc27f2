/**
 * What the HTTP API sends and takes. It imports nothing that needs Node, so that a browser's program can use it.
 * A time is an ISO 8601 string in UTC, a duration is in milliseconds, and what is not known is null.
 */
import type { BatchStatus } from "../domain/batch-status.ts";
import type { DrawnEdge, DrawnNode, FlowDrawing as Flow } from "../domain/flow-drawing.ts";

export type Time = string;
export type Json = string | number | boolean | null | readonly Json[] | { readonly [key: string]: Json };
export type Phase = "read" | "process" | "write";
export type Status = BatchStatus;

/** The status to show: the stored one, unless that says running and the owner is dead (CRASHED) or SILENT. */
export type State = Status | "CRASHED" | "SILENT";

export interface Page<Item> {
  readonly items: readonly Item[];
  /** The `cursor` of the next page. */
  readonly next: number | null;
}

export interface Items<Item> {
  readonly items: readonly Item[];
}

/** The body of every answer whose HTTP status is 400 or more. */
export interface ApiError {
  readonly error: {
    readonly code: string;
    readonly message: string;
    /** The execution that stands in the way. */
    readonly executionId: number | null;
  };
}

export interface Info {
  readonly version: string;
  /** Where the repository is, without a password. */
  readonly repository: string;
  readonly readOnly: boolean;
}

export interface Health {
  readonly status: "up" | "down";
}

/** A value of any type that can be stored, as text that loses nothing. */
export interface NamedValue {
  readonly name: string;
  /** Such as `string`, `number`, `bigint`, `boolean`, `Date`, `Map`, `Set`, `Array` or `Object`. */
  readonly type: string;
  /** A string, number, bigint or date as it would be typed. Anything else as JavaScript shows it, on several lines if long. */
  readonly text: string;
}

/** Its `type` is `secret` if it is read from the environment, and `redacted` if a password in it was not stored. */
export interface Parameter extends NamedValue {
  readonly identifying: boolean;
}

export interface Counts {
  readonly read: number;
  readonly written: number;
  readonly filtered: number;
  readonly skipped: Readonly<Record<Phase, number>>;
  readonly commits: number;
  readonly rollbacks: number;
}

export interface Process {
  readonly host: string;
  readonly pid: number;
}

/** An execution at its briefest. */
export interface Run {
  readonly id: number;
  readonly status: Status;
  readonly state: State;
  readonly startTime: Time;
  readonly endTime: Time | null;
  /** Until its end, or until now, or until its owner was last heard of. */
  readonly duration: number;
}

/** How far a running step has come. */
export interface Progress {
  readonly step: string;
  /** Items read by this execution of the step. */
  readonly read: number;
  /** The share of the input that is done, from 0 to 1. */
  readonly fraction: number | null;
  /** Items a second, of late. */
  readonly rate: number | null;
  readonly timeLeft: number | null;
}

export interface ExecutionSummary extends Run {
  readonly instanceId: number;
  readonly job: string;
  readonly exitCode: string;
  /** For a failure: the step, the record and the message. */
  readonly exitMessage: string;
  readonly parameters: readonly Parameter[];
  /** The process that holds it, while its status is a running one. */
  readonly owner: (Process & { readonly lastSeen: Time }) | null;
  /** One for each step that is running. */
  readonly progress: readonly Progress[];
  /** Whether no later execution has resumed its instance. */
  readonly isLatest: boolean;
  /** What this server would do with it now. */
  readonly actions: readonly Action[];
}

export type Action = "stop" | "restart" | "abandon";

export interface Overview {
  /**
   * Up to 20 executions that failed, crashed, fell silent or stopped, and have been neither resumed nor abandoned.
   * Each job's newest comes before the others.
   */
  readonly failures: readonly ExecutionSummary[];
  readonly hasMoreFailures: boolean;
  /** The schedules whose next run could not be started. */
  readonly stuckSchedules: readonly Schedule[];
  readonly running: readonly ExecutionSummary[];
  /** The jobs that have run or are registered, by name. */
  readonly jobs: readonly JobOverview[];
}

export interface JobOverview {
  readonly name: string;
  readonly registered: boolean;
  /** Up to 20, newest first. */
  readonly recent: readonly Run[];
}

export interface ErrorRecord {
  readonly name: string;
  readonly message: string;
  readonly code: string | null;
  readonly stack: string | null;
}

export interface Failure extends ErrorRecord {
  readonly step: string | null;
  readonly phase: Phase | null;
  readonly source: string | null;
  /** The record at fault or, with `lastLine`, the first of those among which it is. */
  readonly line: number | null;
  readonly lastLine: number | null;
  readonly raw: string | null;
  /** The item at fault, as JSON. */
  readonly item: string | null;
  /** Outermost first. */
  readonly causes: readonly ErrorRecord[];
}

/** A step's committed work so far in one execution. The rate is the difference between two samples. */
export interface Sample {
  /** Since the step's `startTime`. */
  readonly elapsed: number;
  readonly read: number;
  readonly written: number;
  readonly skipped: number;
}

export interface StepRun extends Run {
  readonly name: string;
  readonly exitCode: string;
  readonly counts: Counts;
}

export interface Step extends StepRun {
  readonly exitMessage: string;
  readonly context: readonly NamedValue[];
  /** Null unless it is running. */
  readonly progress: Progress | null;
  /** How long it has waited for each phase. Null for a step whose own process runs no chunks, or that is over in a moment. */
  readonly time: Readonly<Record<Phase, number>> | null;
  /** At most 120, oldest first. A step that is over in a moment has none. */
  readonly samples: readonly Sample[];
  /** For a partitioned step: how many of its partitions are in each status, over all attempts. */
  readonly partitions: Readonly<Partial<Record<PartitionStatus, number>>> | null;
  /** For a step that runs a job: that job's execution. */
  readonly nestedExecutionId: number | null;
}

export interface ExecutionDetail extends ExecutionSummary {
  /** Null if none was stored. */
  readonly flow: Flow | null;
  /** The last 1,000, in the order in which they started, without partitions. A step in a loop is here once for each visit. */
  readonly steps: readonly Step[];
  /** The last run of each step in the attempts before this one, which is how a step that was passed over stands. */
  readonly earlierSteps: readonly (StepRun & { readonly executionId: number })[];
  /** The exit code that each decider gave last, in this attempt or another. */
  readonly decisions: Readonly<Record<string, string>>;
  /** The newest 100 executions of the instance, newest first. */
  readonly attempts: readonly (Run & { readonly exitCode: string })[];
  readonly context: readonly NamedValue[];
  /** The last 100, in the order in which they happened. */
  readonly failures: readonly Failure[];
  /** How many records the instance has skipped, in all its attempts. */
  readonly rejects: number;
}

export type { DrawnEdge as FlowEdge, DrawnNode as FlowNode, Flow };

export type PartitionStatus = "PENDING" | "WAITING" | "STARTED" | "COMPLETED" | "FAILED" | "STOPPED";

export interface Partition {
  /** The partitioned step. */
  readonly step: string;
  readonly name: string;
  readonly number: number;
  /** Over all attempts. WAITING is offered to workers, and PENDING is not. */
  readonly status: PartitionStatus;
  /** As JavaScript shows them. */
  readonly values: string;
  readonly owner: Process | null;
  readonly totals: Counts;
  /** Its last run in this execution, for a timeline. */
  readonly run: Run | null;
}

export interface Reject {
  readonly id: number;
  readonly step: string;
  readonly phase: Phase;
  readonly error: string;
  readonly source: string | null;
  readonly line: number | null;
  readonly raw: string | null;
  /** As JSON. Null for a record that could not be read. */
  readonly item: string | null;
}

export interface RegisteredJob {
  readonly name: string;
  readonly restartable: boolean;
  readonly nonIdentifying: readonly string[];
  /** The parameters that are read from the server's environment. A launch does not give them, and `schema` lacks them. */
  readonly secrets: readonly { readonly name: string; readonly variable: string }[];
  /** The parameters of `schema` whose values are not stored, such as `password`. A form should hide what is typed. */
  readonly hidden: readonly string[];
  /** The JSON Schema of its parameters. Null if it has no schema, or one without a JSON form. */
  readonly schema: { readonly [keyword: string]: Json } | null;
}

export interface LaunchRequest {
  readonly job: string;
  /** A string is read as the command line reads it, so a form may send each field as it was typed. */
  readonly parameters?: Readonly<Record<string, Json>>;
  /** Runs the next instance, numbered by `run.id`. */
  readonly next?: boolean;
}

export interface Launched {
  readonly executionId: number;
}

export interface Schedule {
  readonly job: string;
  readonly name: string;
  readonly cron: string;
  readonly timeZone: string;
  /** In the past if it is overdue. */
  readonly next: Time | null;
  /** The last time that was due, and the execution that was started for it. */
  readonly last: { readonly time: Time; readonly executionId: number | null; readonly status: Status | null } | null;
  /** Why the last time that was due could not be started. */
  readonly error: string | null;
}

export interface Worker extends Process {
  readonly id: string;
  readonly jobs: readonly string[];
  readonly queue: string;
  readonly pool: string;
  readonly slots: number;
  readonly busy: number;
  readonly status: "working" | "draining" | "silent";
  readonly startTime: Time;
  readonly lastSeen: Time;
}

export interface Lock {
  readonly resource: string;
  readonly mode: "shared" | "exclusive";
  readonly state: "held" | "waiting";
  readonly since: Time;
  readonly job: string;
  readonly instanceId: number;
  readonly executionId: number;
  readonly step: string | null;
  readonly owner: Process & { readonly state: "alive" | "silent" | "dead" };
}

/** The JSON that each route answers with. Paths are relative to where the handler is mounted. */
export interface Answers {
  "GET /health": Health;
  "GET /api/info": Info;
  "GET /api/overview": Overview;
  "GET /api/jobs": Items<RegisteredJob>;
  /** Takes `job`, `status` (a list with commas), `from`, `to`, `parameter` (`name=value`, repeatable), `instance`. */
  "GET /api/executions": Page<ExecutionSummary>;
  "POST /api/executions": Launched;
  "GET /api/executions/{id}": ExecutionDetail;
  /** Takes `step` and `status`. */
  "GET /api/executions/{id}/partitions": Page<Partition>;
  /** Takes `step`. */
  "GET /api/executions/{id}/rejects": Page<Reject>;
  "POST /api/executions/{id}/stop": ExecutionSummary;
  "POST /api/executions/{id}/restart": Launched;
  "POST /api/executions/{id}/abandon": ExecutionSummary;
  "GET /api/schedules": Items<Schedule>;
  "GET /api/workers": Items<Worker>;
  "GET /api/locks": Items<Lock>;
}
