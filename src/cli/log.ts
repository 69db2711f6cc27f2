import type { LogEntry, LogLevel } from "../secrets/log.ts";
import { entryLine } from "./display/log-lines.ts";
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
