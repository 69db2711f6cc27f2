import { inspect } from "node:util";
import type { ContextEntries } from "../domain/execution-context.ts";
import type { ErrorRecord, Failure } from "../domain/failure.ts";
import { isSecretName, shownParameter, type JobParameter } from "../domain/job-parameters.ts";
import type { Reject } from "../domain/reject.ts";
import { readable } from "../repository/stored-values.ts";
import type * as Api from "./api-types.ts";

const WHOLE = { depth: null, maxArrayLength: null, maxStringLength: null, breakLength: 100 };

/** A property or an entry of a Map whose value is text. A password by itself is known only by that name. */
const TEXT_PROPERTY = /(?<![\w.-])(([\w.-]+)'?(?::| =>) )(['"`])(?:\\.|(?!\3)[^\\])*\3/g;

/** Any stored value, as JavaScript shows it. */
export function valueText(value: unknown): string {
  if (typeof value === "string" || typeof value === "bigint") return String(value);
  return inspect(value, WHOLE).replace(TEXT_PROPERTY, (whole, label: string, name: string) =>
    isSecretName(name) ? `${label}'***'` : whole,
  );
}

function namedValue(name: string, value: unknown): Api.NamedValue {
  const isObject = typeof value === "object" && value !== null;
  const type = isObject ? Object.prototype.toString.call(value).slice(8, -1) : value === null ? "null" : typeof value;
  return { name, type, text: type === "string" && isSecretName(name) ? "***" : valueText(value) };
}

export function contextView(entries: ContextEntries | undefined): Api.NamedValue[] {
  return [...(entries ?? [])].map(([name, value]) => namedValue(name, value));
}

export function parameterView({ name, type, text, identifying }: JobParameter): Api.Parameter {
  const shown = namedValue(
    name,
    readable<unknown>(text, () => shownParameter({ type, text })),
  );
  return type === "secret"
    ? { name, type, text: `$${text}`, identifying }
    : { ...shown, ...(type === "redacted" && { type }), identifying };
}

export function failureView(failure: Failure): Api.Failure {
  const { step = null, phase = null, lastLine = null, item = null, origin, causes } = failure;
  const { source = null, line = null, raw = null } = origin ?? {};
  return { ...errorView(failure), step, phase, source, line, lastLine, raw, item, causes: causes.map(errorView) };
}

function errorView({ name, message, code, stack }: ErrorRecord): Api.ErrorRecord {
  return { name, message, code: code ?? null, stack: stack ?? null };
}

export function rejectView({ id, step, phase, error, source, line, raw, item }: Reject): Api.Reject {
  return { id, step, phase, error, source, line, raw, item: item === null ? null : JSON.stringify(item) };
}
