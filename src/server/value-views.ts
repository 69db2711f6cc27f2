import { inspect } from "node:util";
import { parse, stringify } from "devalue";
import type { ContextEntries } from "../domain/execution-context.ts";
import type { ErrorRecord, Failure } from "../domain/failure.ts";
import { isSecretName, shownParameter, type JobParameter } from "../domain/job-parameters.ts";
import type { Reject } from "../domain/reject.ts";
import { readable } from "../repository/rows.ts";
import type * as Api from "./api-types.ts";

const WHOLE = { depth: null, maxArrayLength: null, maxStringLength: null, breakLength: 100 };

/** A property named like a password in inspected text, which `redact` would miss since it is in no URL. */
const PASSWORD_PROPERTY = /(passw(?:or)?d'?(?::| =>) )(['"`])(?:\\.|(?!\2)[^\\])*\2/gi;

/** Any stored value, as JavaScript shows it. */
export function valueText(value: unknown): string {
  if (typeof value === "string" || typeof value === "bigint") return String(value);
  return inspect(withoutSecrets(value), WHOLE).replace(PASSWORD_PROPERTY, "$1'***'");
}

/** A copy, with `***` for each text that stands under a secret's name. */
function withoutSecrets(value: unknown): unknown {
  // A context may hold a URL, which `structuredClone` cannot copy.
  const copy: unknown = parse(stringify(value));
  const parts = new Set<unknown>([copy]);
  for (const part of parts) {
    if (typeof part !== "object" || part === null || ArrayBuffer.isView(part)) continue;
    const isKeyed = part instanceof Map || part instanceof URLSearchParams;
    for (const [key, member] of isKeyed || part instanceof Set ? part.entries() : Object.entries(part)) {
      if (typeof member !== "string") parts.add(member);
      else if (typeof key !== "string" || !isSecretName(key) || part instanceof Set) continue;
      else if (isKeyed) part.set(key, "***");
      else Reflect.set(part, key, "***");
    }
  }
  return copy;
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
