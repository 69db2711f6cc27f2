import { sql, type Sql } from "../../domain/sql.ts";
import type { Plan } from "../../item/partitioner.ts";
import { describeKey, type Key, type KeyOrder } from "../reading/key-order.ts";
import { inRange } from "./conditions.ts";
import { refuseUnordered, type DivideOptions, type Divisible } from "./divisible.ts";
import { inGroups, longQuery } from "./long-query.ts";
import { nativePartitions, refuseSpans } from "./native-partitions.ts";
import { showRange, type Range, type RangePart } from "./part.ts";
import { collationsOf, isText, ranksOf } from "./ranks.ts";
import { refuseNulls, invalidPlan } from "./restriction.ts";

export interface GapOption {
  /** Accepts a gap between two ranges as long as no row is in it. */
  readonly allowEmptyGaps?: boolean;
}

/** Keys that no range covers. */
interface Gap extends Range {
  readonly above?: Key | undefined;
}

/** A range, and where it starts and ends among all the bounds. It holds what is from `start` and below `end`. */
interface Placed extends Range {
  readonly name: string;
  readonly start: number;
  readonly end: number;
}

/** The plan of ranges that somebody has chosen, once it is sure that they hold each row once. */
export async function givenRanges(
  rows: Divisible,
  ranges: ReadonlyMap<string, Range>,
  options: DivideOptions & GapOption,
): Promise<Plan<RangePart>> {
  await refuseUnordered(rows);
  const { parts } = rows.order;
  for (const [name, range] of ranges) {
    if (
      boundsOf(range).every(
        (key) => key.length === parts.length && key.every((value) => value !== null && value !== undefined),
      )
    )
      continue;
    throw invalidPlan(
      `Partition ${name} (${showRange(range)}) needs bounds with a value for each of (${describeKey(parts)}).`,
    );
  }
  await refuseNulls(rows, parts);
  const native = await nativePartitions(rows, options);
  const rank = await ranksOf(rows, parts, [
    ...[...ranges.values()].flatMap(boundsOf),
    ...native.flatMap(({ first, last }) => [first, last]),
  ]);
  const placed = [...ranges].map(([name, range]): Placed => {
    const { from, below, to } = range;
    return { ...range, name, start: from ? rank(from) : 0, end: below ? rank(below) : to ? rank(to) + 0.5 : Infinity };
  });
  placed.sort((a, b) => a.start - b.start);
  const between = gapsBetween(rows, placed, options);
  const [lowest, highest] = [placed[0] as Placed, placed.at(-1) as Placed];
  await refuseRowsIn(rows, [
    ...(lowest.from ? [{ below: lowest.from }] : []),
    ...between,
    ...(highest.end < Infinity ? [{ from: highest.below, above: highest.to }] : []),
  ]);
  for (const range of placed) {
    refuseSpans(
      rows,
      show(range),
      native.filter(({ first, last }) => range.start <= rank(last) && rank(first) < range.end),
    );
  }
  const collations = await collationsOf(rows, parts);
  return new Map(
    [...ranges].map(([name, range]) => [name, { strategy: "sql range", ...rows.division, collations, ...range }]),
  );
}

function boundsOf({ from, below, to }: Range): Key[] {
  return [from, below, to].filter((key) => key !== undefined);
}

function show(range: Placed): string {
  return `${range.name} (${showRange(range)})`;
}

/** Refuses what is wrong whatever the rows, and gives the gaps that are wrong only if rows are in them. */
function gapsBetween(rows: Divisible, sorted: readonly Placed[], { allowEmptyGaps }: GapOption): Gap[] {
  const backwards = sorted.find(({ start, end }) => end <= start);
  if (backwards) throw invalidPlan(`Partition ${show(backwards)} of ${rows.name} does not end after it starts.`);
  return sorted.slice(1).flatMap((next, at) => {
    const previous = sorted[at] as Placed;
    const both = `${show(previous)} and ${show(next)} of ${rows.name}`;
    if (next.start < previous.end) throw invalidPlan(`Partitions ${both} overlap.`);
    if (next.start === previous.end) return [];
    const gap = { from: previous.below, above: previous.to, below: next.from };
    if (allowEmptyGaps || (gap.above && gap.below && !(distance(rows, gap.above, gap.below) > 1))) return [gap];
    throw invalidPlan(
      `There is a gap between partitions ${both}: none covers the keys ${showRange(gap)}. ` +
        "Close it or, if no row has such a key, give the strategy { allowEmptyGaps: true }.",
    );
  });
}

/** How far apart two whole numbers or days are. Other keys have no next value, so only rows can show a gap there. */
function distance({ order }: Divisible, low: Key, high: Key): number {
  const [only, other] = order.parts;
  if (other || !only?.column) return NaN;
  const [a = "", b = ""] = [...low, ...high].map(String);
  if ([a, b].every((text) => /^\d{4}-\d\d-\d\d$/.test(text))) return (Date.parse(b) - Date.parse(a)) / 86_400_000;
  return !isText(only.column) && [a, b].every((text) => /^-?\d+$/.test(text)) ? Number(BigInt(b) - BigInt(a)) : NaN;
}

/** One scan serves many gaps, since the key may have no index. More would bind too many values for one statement. */
async function refuseRowsIn({ database, from, order, name }: Divisible, gaps: readonly Gap[]): Promise<void> {
  for (const some of inGroups(gaps, 1024)) {
    const [found] = await longQuery(
      database,
      sql`
      select gap, count(*) as n from (select ${whichGap(order, some, 0, some.length)} as gap from ${from}) as placed
      where gap is not null group by gap order by gap`,
    );
    if (!found) continue;
    throw invalidPlan(
      `No partition covers the keys ${showRange(some[Number(found.gap)] ?? {})}, and ${name} has ` +
        `${Number(found.n)} ${Number(found.n) === 1 ? "row" : "rows"} there. Widen a range, or filter them out with \`where\`.`,
    );
  }
}

/** The index of the gap that a row is in, or null. It is a binary search of those from `start` and below `end`. */
function whichGap(order: KeyOrder, gaps: readonly Gap[], start: number, end: number): Sql {
  const middle = (start + end) >>> 1;
  const { from, above, below } = gaps[middle] as Gap;
  if (middle === start)
    return sql`case when ${inRange(order, { from, above, below })} then ${sql.raw(String(start))} end`;
  const [lower, upper] = [whichGap(order, gaps, start, middle), whichGap(order, gaps, middle, end)];
  return sql`case when ${inRange(order, { from, above })} then ${upper} else ${lower} end`;
}
