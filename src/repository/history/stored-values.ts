import { decodeContext, type ContextEntries } from "../../domain/execution-context.ts";
import type { Failure } from "../../domain/failure.ts";

/** One damaged row must not keep the others from being shown, so what cannot be decoded is shown as it is stored. */
export function readable<T>(stored: T, decode: () => T): T {
  try {
    return decode();
  } catch {
    return stored;
  }
}

export function toContext(text: string | null | undefined): ContextEntries {
  if (!text) return new Map();
  return readable<ContextEntries>(new Map([["(unreadable)", text]]), () => new Map(decodeContext(text)));
}

export function toFailure({ detail }: { detail: string }): Failure {
  return readable<Failure>({ name: "Error", message: detail, causes: [] }, () => JSON.parse(detail) as Failure);
}
