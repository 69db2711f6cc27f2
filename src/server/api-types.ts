// What the HTTP API sends and takes. Each shape is written once, as the schema from which both its type and its OpenAPI
// description follow. It imports nothing that needs Node, so that a browser's program can use the types.
// A time is an ISO 8601 string in UTC, a duration is in milliseconds, and what is not known is null.
import { BATCH_STATUSES } from "../domain/batch-status.ts";
import type { DrawnEdge, DrawnNode, FlowDrawing as Flow } from "../domain/flow-drawing.ts";
import {
  boolean,
  dictionary,
  integer,
  list,
  named,
  nullable,
  number,
  object,
  oneOf,
  string,
  time,
  type Schema,
  type TypeOf,
} from "./json-schema.ts";

export type Time = string;
export type Json = string | number | boolean | null | readonly Json[] | { readonly [key: string]: Json };
export type Phase = TypeOf<typeof phase>;
export type Status = TypeOf<typeof status>;
/** The status to show: the stored one, unless that says running and the owner is dead (CRASHED) or SILENT. */
export type State = Run["state"];
export type Action = ExecutionSummary["actions"][number];
export type PartitionStatus = (typeof PARTITION_STATUSES)[number];
export type { DrawnEdge as FlowEdge, DrawnNode as FlowNode, Flow };

export interface Items<Item> {
  readonly items: readonly Item[];
}

export interface Page<Item> extends Items<Item> {
  /** The `cursor` of the next page. */
  readonly next: number | null;
}

const items = <T>(item: Schema<T>): Schema<Items<T>> => object({ items: list(item) });
const page = <T>(item: Schema<T>): Schema<Page<T>> => object({ items: list(item), next: nullable(integer) });

export const PARTITION_STATUSES = ["PENDING", "WAITING", "STARTED", "COMPLETED", "FAILED", "STOPPED"] as const;

const text = nullable(string);
const status = oneOf(BATCH_STATUSES);
const phase = oneOf(["read", "process", "write"]);
const byPhase = object({ read: integer, process: integer, write: integer });

export type Process = TypeOf<typeof process>;
const process = object({ host: string, pid: integer });

/** The body of every answer whose HTTP status is 400 or more. */
export type ApiError = TypeOf<typeof apiError>;
export const apiError = named("Error", {
  error: object({
    code: string,
    message: string,
    /** The execution that stands in the way. */
    executionId: nullable(integer),
  }),
});

export type Info = TypeOf<typeof info>;
const info = named("Info", {
  version: string,
  /** Where the repository is, without a password. */
  repository: string,
  readOnly: boolean,
});

export type Health = TypeOf<typeof health>;
const health = named("Health", { status: oneOf(["up", "down"]) });

/** A value of any type that can be stored, as text that loses nothing. */
export type NamedValue = TypeOf<typeof namedValue>;
const namedValue = named("NamedValue", {
  name: string,
  /** Such as `string`, `number`, `bigint`, `boolean`, `Date`, `Map`, `Set`, `Array` or `Object`. */
  type: string,
  /** A string, number, bigint or date as it would be typed. Anything else as JavaScript shows it, on several lines if long. */
  text: string,
});

/** Its `type` is `secret` if it is read from the environment, and `redacted` if a password in it was not stored. */
export type Parameter = TypeOf<typeof parameter>;
const parameter = named("Parameter", { ...namedValue.properties, identifying: boolean });

export type Counts = TypeOf<typeof counts>;
const counts = named("Counts", {
  read: integer,
  written: integer,
  filtered: integer,
  skipped: byPhase,
  commits: integer,
  rollbacks: integer,
});

/** An execution at its briefest. */
export type Run = TypeOf<typeof run>;
const run = named("Run", {
  id: integer,
  status,
  state: oneOf([...BATCH_STATUSES, "CRASHED", "SILENT"]),
  startTime: time,
  endTime: nullable(time),
  /** Until its end, or until now, or until its owner was last heard of. */
  duration: integer,
});

/** How far a running step has come. */
export type Progress = TypeOf<typeof progress>;
const progress = named("Progress", {
  step: string,
  /** Items read by this execution of the step. */
  read: integer,
  /** The share of the input that is done, from 0 to 1. */
  fraction: nullable(number),
  /** Items a second, of late. */
  rate: nullable(number),
  timeLeft: nullable(integer),
});

export type ExecutionSummary = TypeOf<typeof summary>;
const summary = named("ExecutionSummary", {
  ...run.properties,
  instanceId: integer,
  job: string,
  exitCode: string,
  /** For a failure: the step, the record and the message. */
  exitMessage: string,
  parameters: list(parameter),
  /** The process that holds it, while its status is a running one. */
  owner: nullable(object({ ...process.properties, lastSeen: time })),
  /** One for each step that is running. */
  progress: list(progress),
  /** Whether no later execution has resumed its instance. */
  isLatest: boolean,
  /** What this server would do with it now. */
  actions: list(oneOf(["stop", "restart", "abandon"])),
});

export type Schedule = TypeOf<typeof schedule>;
const schedule = named("Schedule", {
  job: string,
  name: string,
  cron: string,
  timeZone: string,
  /** In the past if it is overdue. */
  next: nullable(time),
  /** The last time that was due, and the execution that was started for it. */
  last: nullable(object({ time, executionId: nullable(integer), status: nullable(status) })),
  /** Why the last time that was due could not be started. */
  error: text,
});

export type JobOverview = TypeOf<typeof jobOverview>;
const jobOverview = named("JobOverview", {
  name: string,
  registered: boolean,
  /** Up to 20, newest first. */
  recent: list(run),
});

export type Overview = TypeOf<typeof overview>;
const overview = named("Overview", {
  /**
   * Up to 20 executions that failed, crashed, fell silent or stopped, and have been neither resumed nor abandoned.
   * Each job's newest comes before the others.
   */
  failures: list(summary),
  hasMoreFailures: boolean,
  /** The schedules whose next run could not be started. */
  stuckSchedules: list(schedule),
  running: list(summary),
  /** The jobs that have run or are registered, by name. */
  jobs: list(jobOverview),
});

export type ErrorRecord = TypeOf<typeof cause>;
const cause = named("Cause", { name: string, message: string, code: text, stack: text });

export type Failure = TypeOf<typeof failure>;
const failure = named("Failure", {
  ...cause.properties,
  step: text,
  phase: nullable(phase),
  source: text,
  /** The record at fault or, with `lastLine`, the first of those among which it is. */
  line: nullable(integer),
  lastLine: nullable(integer),
  raw: text,
  /** The item at fault, as JSON. */
  item: text,
  /** Outermost first. */
  causes: list(cause),
});

/** A step's committed work, `elapsed` after its `startTime`. The rate is the difference between two samples. */
export type Sample = TypeOf<typeof sample>;
const sample = named("Sample", { elapsed: integer, read: integer, written: integer, skipped: integer });

export type StepRun = TypeOf<typeof stepRun>;
const stepRun = object({ ...run.properties, name: string, exitCode: string, counts });

export type Step = TypeOf<typeof step>;
const step = named("Step", {
  ...stepRun.properties,
  exitMessage: string,
  context: list(namedValue),
  /** Null unless it is running. */
  progress: nullable(progress),
  /** How long it has waited for each phase. Null for a step whose own process runs no chunks, or that is over in a moment. */
  time: nullable(byPhase),
  /** At most 120, oldest first. A step that is over in a moment has none. */
  samples: list(sample),
  /** For a partitioned step: how many of its partitions are in each status, over all attempts. */
  partitions: nullable(dictionary<Readonly<Partial<Record<PartitionStatus, number>>>>(integer)),
  /** For a step that runs a job: that job's execution. */
  nestedExecutionId: nullable(integer),
});

const STEP_KINDS = ["chunk", "tasklet", "decider", "partitioned", "job", "flow", "split"] as const;
const kind = oneOf([...STEP_KINDS, "start", "end", "fail", "stop"]);
const flow: Schema<Flow> = named("Flow", {
  nodes: list(named("FlowNode", { id: string, kind, name: string, parent: text })),
  edges: list(named("FlowEdge", { from: string, to: string, on: text })),
});

export type ExecutionDetail = TypeOf<typeof detail>;
const detail = named("Execution", {
  ...summary.properties,
  /** Null if none was stored. */
  flow: nullable(flow),
  /** The last 1,000, in the order in which they started, without partitions. A step in a loop is here once for each visit. */
  steps: list(step),
  /** The last run of each step in the attempts before this one, which is how a step that was passed over stands. */
  earlierSteps: list(named("EarlierStep", { ...stepRun.properties, executionId: integer })),
  /** The exit code that each decider gave last, in this attempt or another. */
  decisions: dictionary<Readonly<Record<string, string>>>(string),
  /** The newest 100 executions of the instance, newest first. */
  attempts: list(named("Attempt", { ...run.properties, exitCode: string })),
  context: list(namedValue),
  /** The last 100, in the order in which they happened. */
  failures: list(failure),
  /** How many records the instance has skipped, in all its attempts. */
  rejects: integer,
});

export type Partition = TypeOf<typeof partition>;
const partition = named("Partition", {
  /** The partitioned step. */
  step: string,
  name: string,
  number: integer,
  /** Over all attempts. WAITING is offered to workers, and PENDING is not. */
  status: oneOf(PARTITION_STATUSES),
  /** As JavaScript shows them. */
  values: string,
  owner: nullable(process),
  totals: counts,
  /** Its last run in this execution, for a timeline. */
  run: nullable(run),
});

export type Reject = TypeOf<typeof reject>;
const reject = named("Reject", {
  id: integer,
  step: string,
  phase,
  error: string,
  source: text,
  line: nullable(integer),
  raw: text,
  /** As JSON. Null for a record that could not be read. */
  item: text,
});

export type RegisteredJob = TypeOf<typeof job>;
const job = named("Job", {
  name: string,
  restartable: boolean,
  nonIdentifying: list(string),
  /** The parameters that are read from the server's environment. A launch does not give them, and `schema` lacks them. */
  secrets: list(object({ name: string, variable: string })),
  /** The parameters of `schema` whose values are not stored, such as `password`. A form should hide what is typed. */
  hidden: list(string),
  /** The JSON Schema of its parameters. Null if it has no schema, or one without a JSON form. */
  schema: nullable(dictionary<{ readonly [keyword: string]: Json }>()),
});

export interface LaunchRequest {
  readonly job: string;
  /** A string is read as the command line reads it, so a form may send each field as it was typed. */
  readonly parameters?: Readonly<Record<string, Json>>;
  /** Runs the next instance, numbered by `run.id`. */
  readonly next?: boolean;
}
export const launchRequest = named("LaunchRequest", { job: string, parameters: dictionary(), next: boolean }, ["job"]);

export type Launched = TypeOf<typeof launched>;
const launched = named("Launched", { executionId: integer });

export type Worker = TypeOf<typeof worker>;
const worker = named("Worker", {
  ...process.properties,
  id: string,
  jobs: list(string),
  queue: string,
  pool: string,
  slots: integer,
  busy: integer,
  status: oneOf(["working", "draining", "silent"]),
  startTime: time,
  lastSeen: time,
});

export type Lock = TypeOf<typeof lock>;
const lock = named("Lock", {
  resource: string,
  mode: oneOf(["shared", "exclusive"]),
  state: oneOf(["held", "waiting"]),
  since: time,
  job: string,
  instanceId: integer,
  executionId: integer,
  step: text,
  owner: object({ ...process.properties, state: oneOf(["alive", "silent", "dead"]) }),
});

/** The JSON that each route answers with. Paths are relative to where the handler is mounted. */
export type Answers = { [Route in keyof typeof ANSWERS]: TypeOf<(typeof ANSWERS)[Route]> };
export const ANSWERS = {
  "GET /health": health,
  "GET /api/info": info,
  "GET /api/overview": overview,
  "GET /api/jobs": items(job),
  /** Takes `job`, `status` (a list with commas), `from`, `to`, `parameter` (`name=value`, repeatable), `instance`. */
  "GET /api/executions": page(summary),
  "POST /api/executions": launched,
  "GET /api/executions/{id}": detail,
  /** Takes `step` and `status`. */
  "GET /api/executions/{id}/partitions": page(partition),
  /** Takes `step`. */
  "GET /api/executions/{id}/rejects": page(reject),
  "POST /api/executions/{id}/stop": summary,
  "POST /api/executions/{id}/restart": launched,
  "POST /api/executions/{id}/abandon": summary,
  "GET /api/schedules": items(schedule),
  "GET /api/workers": items(worker),
  "GET /api/locks": items(lock),
};
