import { inspect } from "node:util";
import type { LogEntry, LogLevel } from "../../secrets/log.ts";
import { formatTime } from "./format.ts";

export function logLine(level: LogLevel, message: string): string {
  return `${formatTime(new Date())} ${level.padEnd(5)} ${message}`;
}

/** An entry as a line of text. The log of one run names its job once, at the top. A partition's step has its name. */
export function entryLine({ level, message, fields }: LogEntry, namesJob = false): string {
  const { job, executionId, step, partition: _partition, ...own } = fields;
  const pairs = Object.entries(namesJob ? { job, executionId, ...own } : own)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => ` ${name}=${inspect(value, { breakLength: Infinity })}`);
  return logLine(level, `${typeof step === "string" ? `${step}: ` : ""}${message}${pairs.join("")}`);
}
