import { sql } from "../../domain/sql.ts";
import { numbered, type Plan, type PlanScope } from "../../item/partitioner.ts";
import type { Key } from "../reading/key-order.ts";
import { filterOf } from "../reading/row-source.ts";
import { inRange } from "./conditions.ts";
import {
  countFor,
  countOf,
  keyAt,
  narrowed,
  refuseUnordered,
  type CountOption,
  type DivideOptions,
  type Divisible,
} from "./divisible.ts";
import { nativeCuts } from "./native-partitions.ts";
import type { RangePart } from "./part.ts";
import { collationsOf } from "./ranks.ts";
import { locationOf, refuseNulls } from "./restriction.ts";

/** Gives the keys, in rising order, at which the second and later of up to `count` ranges of `size` rows start. */
export type Cutter = (rows: Divisible, count: number, size: number) => Promise<Key[]>;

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
  const known = sql.join(
    rows.order.parts.map(({ name }) => sql`${sql.id(name)} is not null`),
    " and ",
  );
  const key = await keyAt({ ...rows, from: sql`${sql.raw(rows.table.name)} ${filterOf(known)}` }, "backwards");
  return key && { key, database: locationOf(rows.database) };
}
