import { dialectOf } from "../../database/dialect.ts";
import { narrow } from "../../database/driver.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Column, DatabaseReader } from "../../domain/transaction.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { Partitioner, Plan } from "../../item/partitioner.ts";
import { checkKeys } from "../../values/option-checks.ts";
import { isPlainObject } from "../../values/value-kinds.ts";
import { findColumn } from "../columns.ts";
import { hasValues } from "../matching.ts";
import { describeKey, type Key, type KeyOrder } from "../reading/key-order.ts";
import { storable } from "../reading/keyed-source.ts";
import { computedRanges } from "./computed-ranges.ts";
import {
  checkDivideOptions,
  checkPartitionCount,
  checkTableName,
  divisible,
  isComplete,
  keyAt,
  rankChosen,
  refuseSpans,
  refuseUnordered,
  type CountOption,
  type DivideOptions,
  type Divisible,
} from "./divisible.ts";
import { inRange, showRange, type Interval, type Range, type RangePart } from "./part.ts";
import { collationsOf, inGroups, isText, longQuery } from "./ranks.ts";
import { invalidPlan } from "./restriction.ts";

/** Give a decimal, a day or a time as text, which is exact. */
export type KeyValue = string | number | bigint | boolean | Date | Uint8Array;

/** A value or, for a key of several columns, a list of them. */
type Bound = KeyValue | readonly KeyValue[];

/** The keys from `from`, up to but without `below`, or up to and with `to`. An end that is left out is open. */
export type KeyRange = { readonly from?: Bound } & (
  { readonly below?: Bound; readonly to?: never } | { readonly to?: Bound; readonly below?: never }
);

export type KeyRangesOptions = DivideOptions &
  (
    | (CountOption & { readonly ranges?: never })
    | (GapOption & {
        /** Each partition's range, by its name. */
        readonly ranges: Readonly<Record<string, KeyRange>>;
        readonly partitions?: never;
      })
  );

/** Divides a table or view into the given `ranges`, or else into equally wide ranges of an integer key. */
export function keyRanges(table: string, options: KeyRangesOptions = {}): Partitioner<RangePart> {
  checkTableName("keyRanges", table);
  const own = "ranges" in options ? ["ranges", "allowEmptyGaps"] : ["partitions"];
  checkDivideOptions("keyRanges", table, options, ["key", ...own]);
  if (!("ranges" in options)) {
    return {
      plan: async (scope) => computedRanges(await divisible(table, options, scope), options, scope, equalWidths),
    };
  }
  const ranges = new Map(Object.entries(options.ranges ?? {}).map(([name, range]) => [name, toRange(name, range)]));
  checkPartitionCount("keyRanges: the number of ranges", ranges.size);
  return { plan: async (scope) => givenRanges(await divisible(table, options, scope), ranges, options) };
}

function toRange(name: string, range: KeyRange): Range {
  const ends = Object.entries<Bound | undefined>(isPlainObject(range) ? range : { range });
  if (ends.some(([end]) => !["from", "below", "to"].includes(end)) || ("below" in range && "to" in range)) {
    throw new JobDefinitionError(
      `keyRanges: range ${name} must be { from, below } or { from, to }, with either end left out if it is open.`,
    );
  }
  return Object.fromEntries(
    ends.map(([end, bound]) => [end, bound === undefined ? undefined : storable([bound].flat())]),
  );
}

async function equalWidths(rows: Divisible, count: number): Promise<Key[]> {
  const ends = [await keyAt(rows, "forwards"), await keyAt(rows, "backwards")].flatMap((key) => key ?? []).map(String);
  const { parts } = rows.order;
  const isOneNumber = parts.length === 1 && !parts.some(({ column }) => column && isText(column));
  if (!isOneNumber || !ends.every((end) => /^-?\d+$/.test(end))) {
    throw new JobDefinitionError(
      `keyRanges can compute ranges only of one integer column, which (${describeKey(parts)}) of ${rows.name} is not. ` +
        "Use evenSplit, or give the ranges.",
    );
  }
  const [low = 0n, high = low] = ends.map(BigInt);
  const width = high - low + 1n;
  const ranges = Math.min(count, Number(width));
  return Array.from({ length: ranges - 1 }, (_, at) => [narrow(low + (width * BigInt(at + 1)) / BigInt(ranges))]);
}

interface GapOption {
  /** Accepts a gap between two ranges as long as no row is in it. */
  readonly allowEmptyGaps?: boolean;
}

/** A range, and where it starts and ends among all the bounds. It holds what is from `start` and below `end`. */
interface Placed extends Range {
  readonly name: string;
  readonly start: number;
  readonly end: number;
}

/** The plan of ranges that somebody has chosen, once it is sure that they hold each row once. */
async function givenRanges(
  rows: Divisible,
  ranges: ReadonlyMap<string, Range>,
  options: DivideOptions & GapOption,
): Promise<Plan<RangePart>> {
  await refuseUnordered(rows);
  const { parts } = rows.order;
  for (const [name, range] of ranges) {
    if (boundsOf(range).every((key) => key.length === parts.length && isComplete(key))) continue;
    throw invalidPlan(
      `Partition ${name} (${showRange(range)}) needs bounds with a value for each of (${describeKey(parts)}).`,
    );
  }
  const { rank, native } = await rankChosen(rows, [...ranges.values()].flatMap(boundsOf), options);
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
    const touched = native.filter(({ first, last }) => range.start <= rank(last) && rank(first) < range.end);
    refuseSpans(rows, show(range), touched);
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
function gapsBetween(rows: Divisible, sorted: readonly Placed[], { allowEmptyGaps }: GapOption): Interval[] {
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
async function refuseRowsIn({ database, from, order, name }: Divisible, gaps: readonly Interval[]): Promise<void> {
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
function whichGap(order: KeyOrder, gaps: readonly Interval[], start: number, end: number): Sql {
  const middle = (start + end) >>> 1;
  const { from, above, below } = gaps[middle] as Interval;
  if (middle === start)
    return sql`case when ${inRange(order, { from, above, below })} then ${sql.raw(String(start))} end`;
  const [lower, upper] = [whichGap(order, gaps, start, middle), whichGap(order, gaps, middle, end)];
  return sql`case when ${inRange(order, { from, above })} then ${upper} else ${lower} end`;
}

export interface PartitionTableOptions extends DivideOptions, GapOption {
  /** The table that holds the ranges. */
  readonly rangesIn: string;
  /** Whose rows in it to take. The default is the job's name. */
  readonly program?: string | number;
  /** Its columns, where they are not `program_id`, `partition_number`, `low_key` and `high_key`. */
  readonly columns?: {
    readonly program?: string;
    readonly number?: string;
    readonly low?: string | readonly string[];
    readonly high?: string | readonly string[];
  };
  /** Whether a row with the high key is in the partition. Default `"inclusive"`. */
  readonly high?: "inclusive" | "exclusive";
}

const COLUMNS = { program: "program_id", number: "partition_number", low: "low_key", high: "high_key" };

/** Divides a table or view into the ranges that are kept in another table. A null bound is an open end. */
export function partitionTable(table: string, options: PartitionTableOptions): Partitioner<RangePart> {
  checkTableName("partitionTable", table);
  const own = ["key", "rangesIn", "program", "columns", "high", "allowEmptyGaps"];
  checkDivideOptions("partitionTable", table, options, own);
  if (typeof options?.rangesIn !== "string") {
    throw new JobDefinitionError(
      'partitionTable needs the table that holds the ranges, as in { rangesIn: "batch_ranges" }.',
    );
  }
  checkKeys(options.columns ?? {}, Object.keys(COLUMNS), "partitionTable's `columns`");
  if (![undefined, "inclusive", "exclusive"].includes(options.high)) {
    throw new JobDefinitionError('partitionTable: `high` must be "inclusive" or "exclusive".');
  }
  return {
    async plan(scope) {
      const rows = await divisible(table, options, scope);
      return givenRanges(rows, await readRanges(rows.database, options.program ?? scope.step.job, options), options);
    },
  };
}

async function readRanges(
  database: DatabaseReader,
  program: string | number,
  options: PartitionTableOptions,
): Promise<Map<string, Range>> {
  const { rangesIn } = options;
  const table = await database.table(rangesIn);
  const names = { ...COLUMNS, ...options.columns };
  const number = findColumn(table, names.number).name;
  const columnsOf = (given: string | readonly string[]): Column[] =>
    [given].flat().map((name) => findColumn(table, name));
  const [low, high] = [columnsOf(names.low), columnsOf(names.high)];
  const found = await database.sql`
    select * from ${sql.raw(table.name)} where ${hasValues(dialectOf(database), columnsOf(names.program), [program])}
    order by ${sql.id(number)}`;
  if (found.length === 0) throw invalidPlan(`${rangesIn} has no partitions for program "${program}".`);
  const ranges = new Map<string, Range>();
  for (const row of found) {
    const bound = (columns: readonly Column[]): Key | undefined => {
      const key = columns.map((column) => unpadded(column, row[column.name]));
      return key.every((value) => value === null) ? undefined : storable(key);
    };
    const name = String(row[number]).trim();
    if (ranges.has(name)) throw invalidPlan(`${rangesIn} has partition ${name} twice for program "${program}".`);
    ranges.set(name, { from: bound(low), [options.high === "exclusive" ? "below" : "to"]: bound(high) });
  }
  return ranges;
}

/** PostgreSQL fills a `char(n)` with spaces, which would count against a key of any other type. */
function unpadded({ type }: Column, value: unknown): unknown {
  return type === "character" && typeof value === "string" ? value.replace(/ +$/, "") : value;
}
