import { narrow } from "../../database/driver.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { Partitioner } from "../../item/partitioner.ts";
import { isPlainObject } from "../../values/value-kinds.ts";
import { describeKey, type Key } from "../reading/key-order.ts";
import { storable } from "../reading/keyed-source.ts";
import { computedRanges } from "./computed-ranges.ts";
import {
  checkPartitionCount,
  checkDivideOptions,
  checkTableName,
  divisible,
  keyAt,
  type CountOption,
  type DivideOptions,
  type Divisible,
} from "./divisible.ts";
import { givenRanges, type GapOption } from "./given-ranges.ts";
import type { Range, RangePart } from "./part.ts";
import { isText } from "./ranks.ts";

/** Give a decimal, a day or a time as text, which is exact. */
export type KeyValue = string | number | bigint | boolean | Date | Uint8Array;

/** A value or, for a key of several columns, a list of them. */
export type Bound = KeyValue | readonly KeyValue[];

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
  checkDivideOptions(
    "keyRanges",
    table,
    options,
    "ranges" in options ? ["key", "ranges", "allowEmptyGaps"] : ["key", "partitions"],
  );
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
  if (
    parts.length > 1 ||
    parts.some(({ column }) => column && isText(column)) ||
    !ends.every((end) => /^-?\d+$/.test(end))
  ) {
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
