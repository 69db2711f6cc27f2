import { inspect } from "node:util";
import { namedCredentialsIn } from "./credentials.ts";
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

/** An entry on its way to a sink. */
export interface MaskedEntry extends LogEntry {
  /** The fields that were objects, and have become text because they held a secret. */
  readonly flattened?: readonly string[];
}

/** A log that hands its entries to `sink`, each with the `bound` fields added. */
export function createLog(sink: (entry: MaskedEntry) => void, bound: LogFields): Log {
  const at =
    (level: LogLevel): Log[LogLevel] =>
    (message, own) => {
      const fields = { ...bound, ...own };
      const entry = redactEntry({ level, message: String(message), fields });
      const flattened = Object.keys(fields).filter((name) => typeof entry.fields[name] !== typeof fields[name]);
      sink(flattened.length > 0 ? { ...entry, flattened } : entry);
    };
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}

export function redactEntry({ level, message, fields }: LogEntry): LogEntry {
  const entries = Object.entries(fields).map(([name, value]) => [name, redactField(name, value)] as const);
  return { level, message: redact(message), fields: Object.fromEntries(entries) };
}

/** An object or an error with a secret somewhere inside is logged as text. */
function redactField(name: string, value: unknown): unknown {
  if (typeof value !== "string" && typeof value !== "object") return value;
  const named = namedCredentialsIn({ [name]: value });
  if (typeof value === "string") return named.length > 0 ? "***" : redact(value);
  const text = inspect(value, WHOLE);
  const safe = redact(named.reduce((rest, [, each]) => rest.replaceAll(inspect(each, WHOLE), "'***'"), text));
  return safe === text ? value : safe;
}

const WHOLE = { depth: null, maxArrayLength: null, maxStringLength: null, breakLength: Infinity };
