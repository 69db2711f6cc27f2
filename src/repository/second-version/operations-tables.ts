import type { Ddl } from "../ddl.ts";

export const OPERATIONS_TABLES = {} as const;

export function operationsTables(_words: Ddl): string[] {
  return [];
}
