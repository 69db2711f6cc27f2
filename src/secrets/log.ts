import { inspect } from "node:util";
import { hideSecrets, knowsSecrets, redact } from "./redact.ts";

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
      sink(redactEntry({ level, message: String(message), fields: { ...bound, ...fields } }));
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}

export function redactEntry({ level, message, fields }: LogEntry): LogEntry {
  const entries = Object.entries(fields).map(([name, value]) => [name, redactField(value)] as const);
  return { level, message: redact(message), fields: Object.fromEntries(entries) };
}

/** An object or an error with a secret somewhere inside is logged as text. */
function redactField(value: unknown): unknown {
  if (typeof value === "string") return redact(value);
  if (typeof value !== "object" || !knowsSecrets()) return value;
  const text = inspect(value, { depth: null, maxArrayLength: null, maxStringLength: null, breakLength: Infinity });
  return hideSecrets(text) === text ? value : redact(text);
}
