import { BATCH_STATUSES } from "../domain/batch-status.ts";
import type * as Api from "./api-types.ts";
import { boolean, dictionary, integer, list, nullable, number, object, oneOf, string, time } from "./json-schema.ts";
import type { Properties, Schema } from "./json-schema.ts";

/** The schemas that have names, for the description's `components`. */
export const COMPONENTS: Record<string, unknown> = {};

function named<T>(name: string, properties: Properties<T>, required?: string[]): Schema<T> {
  COMPONENTS[name] = object(properties, required).json;
  return { json: { $ref: `#/components/schemas/${name}` } };
}

export function page<T>(item: Schema<T>): Schema<Api.Page<T>> {
  return object<Api.Page<T>>({ items: list(item), next: nullable(integer) });
}

export function items<T>(item: Schema<T>): Schema<Api.Items<T>> {
  return object<Api.Items<T>>({ items: list(item) });
}

export const PARTITION_STATUSES = ["PENDING", "WAITING", "STARTED", "COMPLETED", "FAILED", "STOPPED"] as const;

const text = nullable(string);
const status = oneOf(BATCH_STATUSES);
const phase = oneOf(["read", "process", "write"]);
const byPhase = object<Api.Counts["skipped"]>({ read: integer, process: integer, write: integer });
const PROCESS: Properties<Api.Process> = { host: string, pid: integer };
const NAMED_VALUE: Properties<Api.NamedValue> = { name: string, type: string, text: string };
const context = list(named<Api.NamedValue>("NamedValue", NAMED_VALUE));

export const apiError = named<Api.ApiError>("Error", {
  error: object<Api.ApiError["error"]>({ code: string, message: string, executionId: nullable(integer) }),
});

export const info = named<Api.Info>("Info", { version: string, repository: string, readOnly: boolean });

export const health = named<Api.Health>("Health", { status: oneOf(["up", "down"]) });

const counts = named<Api.Counts>("Counts", {
  read: integer,
  written: integer,
  filtered: integer,
  skipped: byPhase,
  commits: integer,
  rollbacks: integer,
});

const RUN: Properties<Api.Run> = {
  id: integer,
  status,
  state: oneOf([...BATCH_STATUSES, "CRASHED", "SILENT"]),
  startTime: time,
  endTime: nullable(time),
  duration: integer,
};
const run = named<Api.Run>("Run", RUN);

const progress = named<Api.Progress>("Progress", {
  step: string,
  read: integer,
  fraction: nullable(number),
  rate: nullable(number),
  timeLeft: nullable(integer),
});

const SUMMARY: Properties<Api.ExecutionSummary> = {
  ...RUN,
  instanceId: integer,
  job: string,
  exitCode: string,
  exitMessage: string,
  parameters: list(named<Api.Parameter>("Parameter", { ...NAMED_VALUE, identifying: boolean })),
  owner: nullable(object<NonNullable<Api.ExecutionSummary["owner"]>>({ ...PROCESS, lastSeen: time })),
  progress: list(progress),
  isLatest: boolean,
  actions: list(oneOf(["stop", "restart", "abandon"])),
};
export const summary = named<Api.ExecutionSummary>("ExecutionSummary", SUMMARY);

export const schedule = named<Api.Schedule>("Schedule", {
  job: string,
  name: string,
  cron: string,
  timeZone: string,
  next: nullable(time),
  last: nullable(
    object<NonNullable<Api.Schedule["last"]>>({ time, executionId: nullable(integer), status: nullable(status) }),
  ),
  error: text,
});

export const overview = named<Api.Overview>("Overview", {
  failures: list(summary),
  hasMoreFailures: boolean,
  stuckSchedules: list(schedule),
  running: list(summary),
  jobs: list(named<Api.JobOverview>("JobOverview", { name: string, registered: boolean, recent: list(run) })),
});

const ERROR: Properties<Api.ErrorRecord> = { name: string, message: string, code: text, stack: text };

const failure = named<Api.Failure>("Failure", {
  ...ERROR,
  step: text,
  phase: nullable(phase),
  source: text,
  line: nullable(integer),
  lastLine: nullable(integer),
  raw: text,
  item: text,
  causes: list(named<Api.ErrorRecord>("Cause", ERROR)),
});

const STEP_RUN: Properties<Api.StepRun> = { ...RUN, name: string, exitCode: string, counts };

const step = named<Api.Step>("Step", {
  ...STEP_RUN,
  exitMessage: string,
  context,
  progress: nullable(progress),
  time: nullable(byPhase),
  samples: list(named<Api.Sample>("Sample", { elapsed: integer, read: integer, written: integer, skipped: integer })),
  partitions: nullable(dictionary<NonNullable<Api.Step["partitions"]>>(integer)),
  nestedExecutionId: nullable(integer),
});

const kind = oneOf([
  "chunk",
  "tasklet",
  "decider",
  "partitioned",
  "job",
  "flow",
  "split",
  "start",
  "end",
  "fail",
  "stop",
]);

const flow = named<Api.Flow>("Flow", {
  nodes: list(named<Api.FlowNode>("FlowNode", { id: string, kind, name: string, parent: text })),
  edges: list(named<Api.FlowEdge>("FlowEdge", { from: string, to: string, on: text })),
});

export const detail = named<Api.ExecutionDetail>("Execution", {
  ...SUMMARY,
  flow: nullable(flow),
  steps: list(step),
  earlierSteps: list(
    named<Api.ExecutionDetail["earlierSteps"][number]>("EarlierStep", { ...STEP_RUN, executionId: integer }),
  ),
  decisions: dictionary(string),
  attempts: list(named<Api.ExecutionDetail["attempts"][number]>("Attempt", { ...RUN, exitCode: string })),
  context,
  failures: list(failure),
  rejects: integer,
});

export const partition = named<Api.Partition>("Partition", {
  step: string,
  name: string,
  number: integer,
  status: oneOf(PARTITION_STATUSES),
  values: string,
  owner: nullable(object<Api.Process>(PROCESS)),
  totals: counts,
  run: nullable(run),
});

export const reject = named<Api.Reject>("Reject", {
  id: integer,
  step: string,
  phase,
  error: string,
  source: text,
  line: nullable(integer),
  raw: text,
  item: text,
});

export const job = named<Api.RegisteredJob>("Job", {
  name: string,
  restartable: boolean,
  nonIdentifying: list(string),
  secrets: list(object<Api.RegisteredJob["secrets"][number]>({ name: string, variable: string })),
  hidden: list(string),
  schema: nullable(dictionary<NonNullable<Api.RegisteredJob["schema"]>>()),
});

export const launchRequest = named<Required<Api.LaunchRequest>>(
  "LaunchRequest",
  { job: string, parameters: dictionary(), next: boolean },
  ["job"],
);

export const launched = named<Api.Launched>("Launched", { executionId: integer });

export const worker = named<Api.Worker>("Worker", {
  ...PROCESS,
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

export const lock = named<Api.Lock>("Lock", {
  resource: string,
  mode: oneOf(["shared", "exclusive"]),
  state: oneOf(["held", "waiting"]),
  since: time,
  job: string,
  instanceId: integer,
  executionId: integer,
  step: text,
  owner: object<Api.Lock["owner"]>({ ...PROCESS, state: oneOf(["alive", "silent", "dead"]) }),
});
