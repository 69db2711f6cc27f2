import { createHash } from "node:crypto";
import { decode, describeRefusal, encode } from "./codec.ts";
import { JobParametersError } from "./errors.ts";
import { redact } from "./redact.ts";
import { isPlainObject } from "./values.ts";

/** A job's parameters, by name. */
export type JobParameters = Readonly<Record<string, unknown>>;

/** A `redacted` parameter was or held a password, which is not stored and does not identify. */
export type ParameterType = "string" | "number" | "bigint" | "boolean" | "date" | "encoded" | "redacted";

/** A parameter in the canonical form in which it is stored and compared. */
export interface JobParameter {
  readonly name: string;
  readonly type: ParameterType;
  readonly text: string;
  /** Whether a different value makes a different JobInstance. */
  readonly identifying: boolean;
}

/** The canonical form of each parameter that has a value, in order of name. */
export function toStoredParameters(params: JobParameters, nonIdentifying: readonly string[]): JobParameter[] {
  return Object.keys(params)
    .filter((name) => params[name] !== undefined)
    .sort()
    .map((name) => {
      const { type, text } = canonical(name, params[name]);
      const safe = type === "string" && /passw(or)?d$/i.test(name) ? "***" : redact(text);
      return { name, type: safe === text ? type : "redacted", text: safe, identifying: !nonIdentifying.includes(name) };
    });
}

export function fromStoredParameters(stored: readonly JobParameter[]): JobParameters {
  return Object.fromEntries(stored.map(({ name, type, text }) => [name, REVIVERS[type](text)]));
}

/** The hash that, with the job's name, identifies a JobInstance. */
export function instanceKey(stored: readonly JobParameter[]): string {
  const identifying = stored.filter((each) => each.identifying).map(({ name, type, text }) => [name, type, text]);
  return createHash("sha256").update(JSON.stringify(identifying)).digest("hex").slice(0, 32);
}

const REVIVERS: Readonly<Record<ParameterType, (text: string) => unknown>> = {
  string: String,
  number: Number,
  bigint: BigInt,
  boolean: (text) => text === "true",
  date: (text) => new Date(text),
  encoded: decode,
  redacted: String,
};

function canonical(name: string, value: unknown): { type: ParameterType; text: string } {
  if (name.length > 100) throw new JobParametersError(`Parameter name "${name}" is longer than 100 characters.`);
  if (typeof value === "string" && !value.includes("\0")) return { type: "string", text: value };
  if (typeof value === "number") return { type: "number", text: String(value) };
  if (typeof value === "bigint") return { type: "bigint", text: String(value) };
  if (typeof value === "boolean") return { type: "boolean", text: String(value) };
  try {
    if (value instanceof Date) return { type: "date", text: value.toISOString() };
    return { type: "encoded", text: encode(inKeyOrder(value)) };
  } catch (cause) {
    throw new JobParametersError(`Parameter "${name}": ${describeRefusal(cause)}.`, { cause });
  }
}

/** A copy in which equal objects encode alike, whatever the order in which their keys were given. */
function inKeyOrder(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(inKeyOrder);
  if (!isPlainObject(value)) return value;
  const keys = Object.keys(value).sort();
  return Object.fromEntries(keys.map((key) => [key, inKeyOrder(value[key])]));
}
