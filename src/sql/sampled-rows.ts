import { dialectOf } from "../database/dialect.ts";
import { rowSamplerOf, type RowChange } from "../domain/dry-run.ts";
import type { StepScope } from "../domain/scope.ts";
import { sql, type Row } from "../domain/sql.ts";
import type { Column, Table, Transaction } from "../domain/transaction.ts";
import type { OpenWriter } from "../item/item-writer.ts";
import type { Mapping } from "./column-values.ts";
import { chosenColumns, findColumn, namesOf, primaryKey, uniqueKeys } from "./columns.ts";
import { ItemRows, rowsBetween, sizeOf, valuesIn, type Run } from "./item-rows.ts";
import { hasValues } from "./matching.ts";

interface Writing {
  readonly table: Table;
  readonly mapping: Mapping;
  readonly mode: "insert" | "upsert" | "update" | "delete";
  readonly key: readonly string[] | undefined;
  /** The column of each of the items' keys, if the writer maps them. */
  readonly chosen: ReadonlyMap<string, Column> | undefined;
}

/** In a dry run, has the writer tell the report of its first rows as they are before and after it. */
export async function sampling<Item extends object>(
  writer: OpenWriter<Item>,
  { table, chosen, mapping, mode, key: keyNames }: Writing,
  scope: StepScope,
): Promise<OpenWriter<Item>> {
  const sampler = rowSamplerOf(scope);
  if (!sampler) return writer;
  const named = keyNames?.map((name) => findColumn(table, name));
  const key = mode === "insert" ? undefined : (named ?? primaryKey(await uniqueKeys(scope.target, table)));
  // A delete has no use for an item's other keys.
  const finding = mode === "delete" && key ? chosenColumns(table, keyNames ?? key.map(({ name }) => name)) : undefined;
  const rows = new ItemRows(table, chosen ?? finding, mapping, key);
  const keyOf = (column: string): string => [...(chosen ?? [])].find(([, { name }]) => name === column)?.[0] ?? column;

  async function stored(tx: Transaction, row: Run): Promise<Row | null> {
    // The writer has words of its own for an item without its key.
    if (!key?.every((column) => row.columns.includes(column))) return null;
    const isIt = hasValues(dialectOf(tx), key, valuesIn(row, key)[0] ?? []);
    return (await tx.sql`select ${namesOf(row.columns)} from ${sql.raw(table.name)} where ${isIt} limit 1`)[0] ?? null;
  }

  return {
    ...writer,
    pipelined: false,
    async write(items, chunk) {
      const { tx } = chunk;
      if (sampler.wanted <= 0) return writer.write(items, chunk);
      const sampled = rows
        .runsOf(items)
        .flatMap((run) => firstRows(run, sampler.wanted))
        .slice(0, sampler.wanted);
      const before: (Row | null)[] = [];
      for (const row of sampled) before.push(await stored(tx, row));
      await writer.write(items, chunk);
      const changes: RowChange[] = [];
      for (const [at, row] of sampled.entries()) {
        const after = key ? await stored(tx, row) : asGiven(row);
        if (before[at] ?? after) changes.push({ table: table.name, before: before[at] ?? null, after });
      }
      return sampler.add(tx, changes, keyOf);
    },
  };
}

function firstRows(run: Run, most: number): Run[] {
  return Array.from({ length: Math.min(sizeOf(run), most) }, (_, at) => rowsBetween(run, at, at + 1));
}

function asGiven({ columns, values }: Run): Row {
  return Object.fromEntries(columns.map(({ name }, at) => [name, values[at]]));
}
