import type { ExecutionDetail } from "../api/types.ts";

export interface TabProps {
  readonly execution: ExecutionDetail;
}

/** The choices of a filter by step. */
export function stepChoices(names: readonly string[]): { value: string; label: string }[] {
  return [...new Set(names)].map((value) => ({ value, label: value || "All steps" }));
}
