import type { Origin } from "../errors/errors.ts";
import { hideSecrets, knowsSecrets } from "../secrets/redact.ts";
import { isPlainObject } from "../values/value-kinds.ts";
import type { Phase } from "./step-execution.ts";

/** A record that a step passes over. */
export interface Skip {
  readonly phase: Phase;
  readonly error: unknown;
  readonly origin: Origin | undefined;
  /** The item that the failing processor or writer was given. Undefined for an unreadable record. */
  readonly item: unknown;
}

/** A skipped record, as it was stored with its chunk. */
export interface Reject {
  readonly id: number;
  readonly step: string;
  readonly phase: Phase;
  /** The message of the error for which it was skipped. */
  readonly error: string;
  readonly source: string | null;
  readonly line: number | null;
  /** The record as it stood in the source. */
  readonly raw: string | null;
  /** The item that the processor or writer was given, as JSON keeps it. Null for an unreadable record. */
  readonly item: unknown;
  /** What must stand above `raw` for it to be read again. */
  readonly header: string | null;
  /** The source's text encoding, where that is not UTF-8. */
  readonly encoding: string | null;
}

/** Any item as JSON, for people to read. It never throws: a strange item must not keep its skip from being stored. */
export function itemToJson(item: unknown): string {
  try {
    return jsonOf(item);
  } catch (error) {
    return JSON.stringify(`(no JSON form: ${String(error)})`);
  }
}

/** An item as JSON, with bigint as text and Map and Set as arrays. It throws for one that has no JSON form. */
export function jsonOf(item: unknown): string {
  return JSON.stringify(item, widen) ?? "null";
}

/** {@link itemToJson} without secrets. Only strings change, so it is still JSON. */
export function itemToSafeJson(item: unknown): string {
  const json = itemToJson(item);
  if (!knowsSecrets()) return json;
  return JSON.stringify(JSON.parse(json), (_key, value: unknown) => {
    if (typeof value === "string") return hideSecrets(value);
    return isPlainObject(value)
      ? Object.fromEntries(Object.entries(value).map(([key, inner]) => [hideSecrets(key), inner]))
      : value;
  });
}

function widen(_key: string, value: unknown): unknown {
  if (typeof value === "bigint") return String(value);
  return value instanceof Map || value instanceof Set ? [...value] : value;
}
