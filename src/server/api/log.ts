import { boolean, list, named, object, oneOf, string, time, type TypeOf } from "../json-schema.ts";
import { text } from "./common.ts";

export type LogLine = TypeOf<typeof logLine>;
const logLine = named("LogLine", {
  id: string,
  time,
  level: oneOf(["info", "warn", "error"]),
  step: text,
  /** If `step` is a partition: the partitioned step. */
  partitionOf: text,
  message: string,
});

export type ExecutionLog = TypeOf<typeof executionLog>;
export const executionLog = object({
  /** Oldest first. */
  items: list(logLine),
  /** Whether earlier lines are left out. */
  isCut: boolean,
});
