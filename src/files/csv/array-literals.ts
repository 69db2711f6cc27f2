import { toPostgres } from "../../database/postgres/postgres-encoding.ts";
import type { ValueKind } from "../../domain/transaction.ts";
import { spacedArray } from "../../values/csv-spellings.ts";
import type { OutputFormat } from "../output/output-format.ts";

/** Writes a table's array columns as `{ "1","2" }`, which PostgreSQL reads back. The values alone would not tell them from JSON. */
export function withArrayLiterals<State>(
  format: OutputFormat<object, State>,
  kinds: ReadonlyMap<string, ValueKind>,
): OutputFormat<object, State> {
  const keys = [...kinds.keys()].filter((key) => kinds.get(key) === "array");
  if (keys.length === 0) return format;
  const spelt = (item: object): object => {
    const row: Record<string, unknown> = { ...item };
    for (const key of keys) if (Array.isArray(row[key])) row[key] = spacedArray(toPostgres(row[key]) ?? "");
    return row;
  };
  return { ...format, encode: (items, state) => format.encode(items.map(spelt), state) };
}
