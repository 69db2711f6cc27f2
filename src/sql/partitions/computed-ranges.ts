import { sql, type Sql } from "../../domain/sql.ts";
import { numbered, type Partitioner, type Plan, type PlanScope } from "../../item/partitioner.ts";
import { allOf } from "../matching.ts";
import type { Key } from "../reading/key-order.ts";
import { storable } from "../reading/keyed-source.ts";
import { filterOf } from "../reading/row-source.ts";
import {
  checkDivideOptions,
  countFor,
  countOf,
  divisible,
  keyAt,
  narrowed,
  nativeCuts,
  refuseUnordered,
  type CountOption,
  type DivideOptions,
  type Divisible,
} from "./divisible.ts";
import { inRange, type RangePart } from "./part.ts";
import { collationsOf } from "./ranks.ts";
import { locationOf, refuseNulls } from "./restriction.ts";

/** Gives the keys, in rising order, at which the second and later of up to `count` ranges of `size` rows start. */
type Cutter = (rows: Divisible, count: number, size: number) => Promise<Key[]>;

/**
 * Ranges of which each starts where the one before ends, and whose outer ends are open. So they hold each key once,
 * wherever they are cut and whatever happens to the table meanwhile.
 */
export async function computedRanges(
  rows: Divisible,
  options: DivideOptions & CountOption,
  scope: PlanScope,
  cut: Cutter,
): Promise<Plan<RangePart>> {
  await refuseUnordered(rows);
  await refuseNulls(rows, rows.order.parts);
  const native = await nativeCuts(rows, options);
  const segments = [];
  for (const [at, from] of [undefined, ...native].entries()) {
    const inside = narrowed(rows, inRange(rows.order, { from, below: native[at] }));
    segments.push({ from, inside, size: await countOf(inside), count: 1 });
  }
  const total = segments.reduce((sum, { size }) => sum + size, 0);
  // Each further partition goes to the segment that has the most rows for each partition so far.
  for (let spare = (options.partitions ?? countFor(total, scope)) - segments.length; spare > 0; spare--) {
    segments.reduce((best, next) => (next.size / next.count > best.size / best.count ? next : best)).count++;
  }
  const starts: (Key | undefined)[] = [];
  for (const { from, inside, size, count } of segments) {
    starts.push(from, ...(count > 1 && size > 1 ? await cut(inside, count, size) : []));
  }
  const collations = await collationsOf(rows, rows.order.parts);
  const highest = await highestKey(rows);
  return numbered(
    starts.map((from, at) => ({
      strategy: "sql range",
      ...rows.division,
      collations,
      from,
      below: starts[at + 1],
      highest: at === starts.length - 1 ? highest : undefined,
    })),
  );
}

/** The highest key of the whole table, without the plan's filter, because the reader's filter may be another. */
async function highestKey(rows: Divisible): Promise<RangePart["highest"]> {
  if (!rows.table) return undefined;
  const known = allOf(rows.order.parts.map(({ name }) => sql`${sql.id(name)} is not null`));
  const key = await keyAt({ ...rows, from: sql`${sql.raw(rows.table.name)} ${filterOf(known)}` }, "backwards");
  return key && { key, database: locationOf(rows.database) };
}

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
