import type { Ddl } from "../ddl.ts";

export const HISTORY_TABLES = {} as const;

export function historyTables(_words: Ddl): string[] {
  return [];
}
