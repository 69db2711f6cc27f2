import {
  boolean,
  integer,
  list,
  named,
  nullable,
  number,
  object,
  oneOf,
  string,
  time,
  type TypeOf,
} from "../json-schema.ts";
import { namedValue, process, run, runOfJob, text } from "./common.ts";

/** Its `type` is `secret` if it is read from the environment, and `redacted` if a password in it was not stored. */
export type Parameter = TypeOf<typeof parameter>;
const parameter = named("Parameter", { ...namedValue.properties, identifying: boolean });

/** How far a running step has come. */
export type Progress = TypeOf<typeof progress>;
export const progress = named("Progress", {
  step: string,
  /** Items read by this execution of the step. */
  read: integer,
  /** The share of the input that is done, from 0 to 1. */
  fraction: nullable(number),
  /** Items a second, of late. */
  rate: nullable(number),
  timeLeft: nullable(integer),
});

export type Action = ExecutionSummary["actions"][number];

export type ExecutionSummary = TypeOf<typeof summary>;
export const summary = named("ExecutionSummary", {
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
  /** The locks that it, or one of its steps, waits for, each with the executions that hold it. */
  waitsFor: list(object({ resource: string, step: text, holders: list(runOfJob) })),
  /** For a nested job: the step that runs it, and the execution of the job around it. */
  outer: nullable(object({ ...runOfJob.properties, step: string })),
  /** Whether no later execution has resumed its instance. */
  isLatest: boolean,
  /** What this server would do with it now. */
  actions: list(oneOf(["stop", "restart", "abandon", "undo", "redo"])),
});
