import { sql, type Sql } from "../../domain/sql.ts";
import type { Partitioner } from "../../item/partitioner.ts";
import type { Key } from "../reading/key-order.ts";
import { storable } from "../reading/keyed-source.ts";
import { computedRanges } from "./computed-ranges.ts";
import {
  checkDivideOptions,
  divisible,
  keyAt,
  narrowed,
  type CountOption,
  type DivideOptions,
  type Divisible,
} from "./divisible.ts";
import type { RangePart } from "./part.ts";

export type EvenSplitOptions = DivideOptions & CountOption;

/** Divides a table, view or query into ranges of a key that hold equally many rows, however the keys are spread. */
export function evenSplit(source: string | Sql, options: EvenSplitOptions = {}): Partitioner<RangePart> {
  checkDivideOptions("evenSplit", source, options, ["key", "partitions"]);
  return { plan: async (scope) => computedRanges(await divisible(source, options, scope), options, scope, evenCuts) };
}

/** The keys of the rows at each multiple of `size / count`. Either way, the rows are passed once in all. */
export function evenCuts(rows: Divisible, count: number, size: number): Promise<Key[]> {
  return (rows.isIndexed ? alongIndex : bySorting)(rows, Math.min(count, size), size);
}

/** Each query starts in the index where the last one ended. */
async function alongIndex(rows: Divisible, count: number, size: number): Promise<Key[]> {
  const place = (n: number): number => Math.floor((n * size) / count);
  const cuts: Key[] = [];
  for (let n = 1; n < count; n++) {
    const previous = cuts.at(-1);
    const next = await (previous
      ? keyAt(narrowed(rows, rows.order.compare(">", previous)), "forwards", place(n) - place(n - 1) - 1)
      : keyAt(rows, "forwards", place(n)));
    if (!next) break;
    cuts.push(next);
  }
  return cuts;
}

async function bySorting({ database, from, order }: Divisible, count: number, size: number): Promise<Key[]> {
  const [parts, total] = [sql.raw(String(count)), sql.raw(String(size))];
  // A key's rows are those from `upto - n` and below `upto`. The test is that a multiple of `size / count` is among them.
  const found = await database.sql`
    select ${order.columns} from (
      select ${order.columns}, count(*) as batchwright_n,
        sum(count(*)) over (order by ${order.forwards} rows unbounded preceding) as batchwright_upto
      from ${from} group by ${order.columns}
    ) as counted
    where batchwright_upto > batchwright_n and (batchwright_upto * ${parts} - 1) % ${total} < batchwright_n * ${parts}
    order by batchwright_upto limit ${sql.raw(String(count - 1))}`;
  return found.map((row) => storable(Object.values(row)));
}
