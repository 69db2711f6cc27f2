import { inspect } from "node:util";
import type { LogEntry, LogLevel } from "../../domain/log.ts";
import { formatTime } from "./format.ts";

export function logLine(level: LogLevel, message: string): string {
  return `${formatTime(new Date())} ${level.padEnd(5)} ${message}`;
}

/** What a job has logged, without the job and execution, which the first line of the log has named. */
export function entryLine({ level, message, fields }: LogEntry): string {
  const { job: _job, executionId: _executionId, step, ...own } = fields;
  const pairs = Object.entries(own).map(([name, value]) => ` ${name}=${inspect(value, { breakLength: Infinity })}`);
  return logLine(level, `${typeof step === "string" ? `${step}: ` : ""}${message}${pairs.join("")}`);
}
