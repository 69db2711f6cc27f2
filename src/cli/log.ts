import { inspect } from "node:util";
import type { LogEntry, LogLevel } from "../secrets/log.ts";
import { formatTime } from "./display/format.ts";
import { logsJson, writeJsonEntry } from "./json-log.ts";
import { report } from "./output.ts";

/** Writes all but `debug` to standard error, in the format that `--log-format` has chosen. */
export function logEntry(entry: LogEntry, { namesJob = true } = {}): void {
  if (entry.level === "debug") return;
  if (logsJson()) writeJsonEntry(entry);
  else report([entryLine(entry, namesJob)]);
}

export function logMessage(level: LogLevel, message: string): void {
  logEntry({ level, message, fields: {} });
}

export function logLine(level: LogLevel, message: string): string {
  return `${formatTime(new Date())} ${level.padEnd(5)} ${message}`;
}

/** An entry as a line of text. The log of one run names its job once, at the top. A partition's step has its name. */
function entryLine({ level, message, fields }: LogEntry, namesJob = false): string {
  const { job, executionId, step, partition: _partition, ...own } = fields;
  const pairs = Object.entries(namesJob ? { job, executionId, ...own } : own)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => ` ${name}=${inspect(value, { breakLength: Infinity })}`);
  return logLine(level, `${typeof step === "string" ? `${step}: ` : ""}${message}${pairs.join("")}`);
}
