import { redact } from "./redact.ts";

export type LogLevel = "debug" | "info" | "warn" | "error";

export type LogFields = Readonly<Record<string, unknown>>;

/** Writes to the job's log. Each entry carries the job, execution and step. */
export type Log = Readonly<Record<LogLevel, (message: string, fields?: LogFields) => void>>;

export interface LogEntry {
  readonly level: LogLevel;
  readonly message: string;
  readonly fields: LogFields;
}

/** A log that hands its entries to `sink`, each with the `bound` fields added. */
export function createLog(sink: (entry: LogEntry) => void, bound: LogFields): Log {
  const at =
    (level: LogLevel): Log[LogLevel] =>
    (message, fields) =>
      sink({ level, message: redact(String(message)), fields: { ...bound, ...redactFields(fields) } });
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}

function redactFields(fields: LogFields = {}): LogFields {
  const entries = Object.entries(fields);
  return Object.fromEntries(entries.map(([name, value]) => [name, typeof value === "string" ? redact(value) : value]));
}
