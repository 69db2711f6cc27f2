import { dialectOf } from "../../database/dialect.ts";
import { describeKey, type Key } from "../reading/key-order.ts";
import { filterOf } from "../reading/row-source.ts";
import { keyAt, narrowed, type DivideOptions, type Divisible } from "./divisible.ts";
import { ranksOf } from "./ranks.ts";
import { invalidPlan } from "./restriction.ts";

/** One of the database's own range partitions, with the first and last key in it. */
export interface NativePartition {
  readonly name: string;
  readonly first: Key;
  readonly last: Key;
  /** PostgreSQL's default partition has the rows before, between and after the others. */
  readonly isDefault: boolean;
}

const SPAN_ADVICE = "If a partition may span several of the database's, give the strategy { spanNative: true }.";

/**
 * Those of a table's range partitions that have rows. They are found by their rows and not by their declared bounds,
 * which may be of an expression such as `year(day)`. Each query reads one of them alone.
 */
export async function nativePartitions(
  rows: Divisible,
  { spanNative, where }: DivideOptions,
): Promise<NativePartition[]> {
  const { database, table } = rows;
  if (spanNative || !table) return [];
  const declared = await dialectOf(database).rangePartitions?.(database, table, rows.name, filterOf(where));
  const found: NativePartition[] = [];
  for (const { name, from, isDefault } of declared ?? []) {
    const first = await keyAt({ ...rows, from }, "forwards");
    const last = first && (await keyAt({ ...rows, from }, "backwards"));
    if (first && last) found.push({ name, first, last, isDefault });
  }
  return found;
}

/** The keys, in order, at which the rows pass from one of the database's partitions to another. */
export async function nativeCuts(rows: Divisible, options: DivideOptions): Promise<Key[]> {
  const all = await nativePartitions(rows, options);
  if (all.length < 2) return [];
  const ranges = all.filter(({ isDefault }) => !isDefault);
  const starts = all.map(({ first }) => first);
  if (ranges.length < all.length) {
    for (const { last } of ranges) {
      const next = await keyAt(narrowed(rows, rows.order.compare(">", last)), "forwards");
      if (next) starts.push(next);
    }
  }
  const rank = await ranksOf(rows, rows.order.parts, [...starts, ...ranges.map(({ last }) => last)]);
  for (const outer of ranges) {
    const inner = all.find(
      (each) => each !== outer && rank(outer.first) <= rank(each.first) && rank(each.first) <= rank(outer.last),
    );
    if (!inner) continue;
    throw invalidPlan(
      `The database partitions ${rows.name} by range, and ranges of (${describeKey(rows.order.parts)}) cannot keep ` +
        `${outer.name} apart from ${inner.name}. Start the key with the columns that it partitions by. ${SPAN_ADVICE}`,
    );
  }
  const distinct = new Map(starts.map((key) => [rank(key), key]));
  return [...distinct.values()].sort((a, b) => rank(a) - rank(b)).slice(1);
}

/** Refuses a partition that has keys in more than one of the database's. */
export function refuseSpans(rows: Divisible, partition: string, touched: readonly NativePartition[]): void {
  const [one, other] = touched.filter(({ isDefault }) => !isDefault);
  if (!one || !other) return;
  throw invalidPlan(
    `Partition ${partition} spans ${one.name} and ${other.name}, into which the database partitions ${rows.name}. ${SPAN_ADVICE}`,
  );
}
