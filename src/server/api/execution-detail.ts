import type { DrawnEdge, DrawnNode, FlowDrawing as Flow } from "../../domain/flow-drawing.ts";
import {
  dictionary,
  integer,
  list,
  named,
  nullable,
  object,
  oneOf,
  string,
  type Schema,
  type TypeOf,
} from "../json-schema.ts";
import { byPhase, counts, namedValue, phase, run, runOfJob, state, text } from "./common.ts";
import { progress, summary } from "./execution-summary.ts";
import { type PartitionState } from "./partitions.ts";

export type { DrawnEdge as FlowEdge, DrawnNode as FlowNode, Flow };

export type ErrorRecord = TypeOf<typeof cause>;
const cause = named("Cause", { name: string, message: string, code: text, stack: text });

export type Failure = TypeOf<typeof failure>;
export const failure = named("Failure", {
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
const stepRun = object({
  ...run.properties,
  name: string,
  exitCode: string,
  exitMessage: string,
  /** The work of this run alone, also for a partitioned step. */
  counts,
  /** For a partitioned step: how many of its partitions this run and those before it have left in each state. */
  partitions: nullable(dictionary<Readonly<Partial<Record<PartitionState, number>>>>(integer)),
});

export type Step = TypeOf<typeof step>;
const step = named("Step", {
  ...stepRun.properties,
  context: list(namedValue),
  /** Null unless it is running. */
  progress: nullable(progress),
  /** How long it has waited for each phase. Null for a step whose own process runs no chunks, or that is over in a moment. */
  time: nullable(byPhase),
  /** At most 120, oldest first. A step that is over in a moment has none. */
  samples: list(sample),
  /** For a step that runs a job: that job, and its execution. */
  nestedJob: text,
  nestedExecutionId: nullable(integer),
});

const STEP_KINDS = ["chunk", "tasklet", "decider", "partitioned", "job", "flow", "split"] as const;
const kind = oneOf([...STEP_KINDS, "start", "end", "fail", "stop"]);
const flow: Schema<Flow> = named("Flow", {
  nodes: list(named("FlowNode", { id: string, kind, name: string, parent: text })),
  edges: list(named("FlowEdge", { from: string, to: string, on: text })),
});

/** The way that an attempt took through its flow, with the outcomes that it took over from earlier ones. */
export type Way = TypeOf<typeof way>;
const way = named("Way", {
  /** How each node that it reached stands, and the execution that ran it. A stop that it went past is left out. */
  nodes: list(object({ id: string, state, exitCode: string, executionId: integer })),
  /** The indexes of the edges that it took. */
  edges: list(integer),
});

/** A failure, with the execution that stored it: an earlier attempt's or a nested job's, if not the one that is shown. */
export type MainFailure = TypeOf<typeof mainFailure>;
const mainFailure = named("MainFailure", { ...failure.properties, ...runOfJob.properties });

export type ExecutionDetail = TypeOf<typeof detail>;
export const detail = named("Execution", {
  ...summary.properties,
  /** Null if none was stored. */
  flow: nullable(flow),
  way,
  /** The last 1,000, in the order in which they started, without partitions. A step in a loop is here once for each visit. */
  steps: list(step),
  /** The last run of each step in the attempts before this one, which is how a step that was passed over stands. */
  earlierSteps: list(named("EarlierStep", { ...stepRun.properties, executionId: integer })),
  /**
   * Up to 100 runs of steps and partitions, in this attempt or one before it, that were cut short while they wrote to a
   * business database. Their counts are a lower bound until the step runs again. Empty while the execution runs.
   */
  provisional: list(object({ step: string, executionId: integer })),
  /** The exit code that each decider gave last, in this attempt or one before it. */
  decisions: dictionary<Readonly<Record<string, string>>>(string),
  /** The newest 100 executions of the instance, newest first. */
  attempts: list(named("Attempt", { ...run.properties, exitCode: string })),
  context: list(namedValue),
  /** The last 100, in the order in which they happened. */
  failures: list(failure),
  /** Why it failed: the first cause, and then any failure of the branch that was to deal with that. */
  mainFailures: list(mainFailure),
  /** How many records the instance has skipped, in all its attempts. */
  rejects: integer,
});
