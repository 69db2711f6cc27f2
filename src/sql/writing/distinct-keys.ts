import { itemToJson } from "../../domain/reject.ts";
import type { Column } from "../../domain/transaction.ts";
import { rowsBetween, sizeOf, type Run } from "./item-rows.ts";

/**
 * Cuts a run wherever a key comes again, since one statement can change a row only once. A needless cut does no harm,
 * so keys are compared loosely. Those that only the database knows to be equal make it refuse, or miscount.
 */
export function withDistinctKeys(run: Run, key: readonly Column[]): Run[] {
  const places = key.map((column) => run.columns.indexOf(column));
  const [width, size] = [run.columns.length, sizeOf(run)];
  const runs: Run[] = [];
  const seen = new Set<unknown>();
  let from = 0;
  for (let row = 0; row < size; row++) {
    const parts = places.map((place) => loosely(run.values[row * width + place]));
    const identity = parts.length === 1 ? parts[0] : parts.join();
    if (seen.has(identity)) {
      runs.push(rowsBetween(run, from, row));
      from = row;
      seen.clear();
    }
    seen.add(identity);
  }
  return from === 0 ? [run] : [...runs, rowsBetween(run, from, size)];
}

function loosely(value: unknown): string | number {
  if (typeof value === "number") return value;
  const text = (typeof value === "string" ? value : itemToJson(value).replaceAll('"', "")).trim().toLowerCase();
  return text.length < 16 && Number.isFinite(Number(text)) ? Number(text) : text;
}
