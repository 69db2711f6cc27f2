import { dialectOf } from "../../database/dialect.ts";
import { step, type ChunkStep, type ChunkStepOptions } from "../../definition/chunk-step.ts";
import type { StepScope } from "../../domain/scope.ts";
import { sql, type Row, type Sql } from "../../domain/sql.ts";
import type { Column } from "../../domain/transaction.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { lateBound } from "../../item/late-bound.ts";
import { numbered, type Partitioner } from "../../item/partitioner.ts";
import { findColumn, primaryKey, uniqueKeys } from "../columns.ts";
import { matching } from "../matching.ts";
import { storable } from "../reading/keyed-source.ts";
import { tableReader } from "../table-reader.ts";
import { computedRanges, evenCuts } from "./computed-ranges.ts";
import {
  checkDivideOptions,
  checkKeyNames,
  checkPartitionCount,
  countFor,
  countOf,
  divisible,
  nativePartitions,
  refuseSpans,
  type CountOption,
  type DivideOptions,
} from "./divisible.ts";
import { bucketOf, type HashPart, type RangePart } from "./part.ts";

export type KeyHashOptions = DivideOptions & CountOption;

/** Divides a table, view or query by a hash of a key, which may be null. Each partition passes over all the rows. */
export function keyHash(source: string | Sql, options: KeyHashOptions = {}): Partitioner<HashPart> {
  checkDivideOptions("keyHash", source, options, ["key", "partitions"]);
  return {
    async plan(scope) {
      const rows = await divisible(source, options, scope);
      const { database, from, order, division } = rows;
      refuseSpans(rows, "1 of a hash", await nativePartitions(rows, options));
      const buckets = options.partitions ?? countFor(await countOf(rows), scope);
      // A key that is not there, or that cannot be hashed, fails now and not in each partition.
      await database.sql`select ${bucketOf(dialectOf(database), order.parts, buckets)} from ${from} limit 1`;
      return numbered(
        Array.from({ length: buckets }, (_, bucket) => ({ strategy: "sql hash", ...division, bucket, buckets })),
      );
    },
  };
}

export interface HashColumnOptions extends Omit<DivideOptions, "key">, CountOption {
  /** The column that holds each row's bucket. Index it together with the primary key. */
  readonly column: string;
  /** How many partitions to share the buckets among. The default is one for each bucket. */
  readonly partitions?: number;
}

/** A column with more values than this holds whole hashes, not buckets. */
const MAX_BUCKETS = 1000;

/** Divides a table by a column that holds a stored hash. The column must not change until the step has completed. */
export function hashColumn(table: string, options: HashColumnOptions): Partitioner<RangePart> {
  checkDivideOptions("hashColumn", table, options, ["column", "partitions"]);
  checkColumn("hashColumn", options?.column);
  return {
    async plan(scope) {
      const rows = await divisible(table, { ...options, key: [options.column] }, scope);
      if (options.partitions !== undefined) return computedRanges(rows, options, scope, evenCuts);
      const limit = sql.raw(String(MAX_BUCKETS + 1));
      const [found] = await rows.database.sql`
        select count(*) as n from (select distinct ${rows.order.columns} from ${rows.from} limit ${limit}) as buckets`;
      if (Number(found?.n) > MAX_BUCKETS) return computedRanges(rows, options, scope, evenCuts);
      return computedRanges(rows, { ...options, partitions: MAX_BUCKETS }, scope, async ({ database, from, order }) => {
        const buckets = await database.sql`select distinct ${order.columns} from ${from} order by ${order.forwards}`;
        return buckets.slice(1).map((row) => storable(Object.values(row)));
      });
    },
  };
}

export interface RebalanceOptions extends ChunkStepOptions {
  readonly table: string;
  /** The integer column to set, to a number from 0 and below `buckets`. */
  readonly column: string;
  readonly buckets: number;
  /** The columns to hash. Rows with equal keys get the same bucket. The default is the primary key. */
  readonly key?: readonly string[];
}

/** A step that gives each row the bucket of its key. It writes only the rows that have another, or none. */
export function rebalanceHashColumn(name: string, options: RebalanceOptions): ChunkStep {
  const { table, column, buckets, key, ...stepOptions } = options;
  checkColumn("rebalanceHashColumn", column);
  checkKeyNames("rebalanceHashColumn", key);
  checkPartitionCount("rebalanceHashColumn: buckets", buckets ?? NaN);
  return step(name, stepOptions)
    .read(
      lateBound<Row>(async (scope) => {
        const { primary, stored, wanted } = await resolve(options, scope);
        const where = sql`${stored} is null or ${stored} <> ${wanted}`;
        return tableReader(table, { columns: primary.map((each) => each.name), where });
      }),
    )
    .write({
      async open(_, scope) {
        const { target, primary, stored, wanted } = await resolve(options, scope);
        return {
          write(rows, { tx }) {
            const keys = rows.map((row) => primary.map((each) => row[each.name]));
            for (const isOne of matching(dialectOf(tx), primary, keys))
              tx.defer(sql`update ${target} set ${stored} = ${wanted} where ${isOne}`);
          },
        };
      },
    });
}

interface Rebalancing {
  readonly target: Sql;
  readonly primary: readonly Column[];
  readonly stored: Sql;
  readonly wanted: Sql;
}

async function resolve(options: RebalanceOptions, { database }: StepScope): Promise<Rebalancing> {
  const table = await database.table(options.table);
  const primary = primaryKey(await uniqueKeys(database, table));
  if (!primary) throw new JobDefinitionError(`${options.table} needs a primary key to be rebalanced.`);
  const column = findColumn(table, options.column);
  const hashed = options.key?.map((name) => findColumn(table, name)) ?? primary;
  if ([...primary, ...hashed].includes(column)) {
    throw new JobDefinitionError(
      `"${column.name}" cannot hold the buckets of ${options.table}: it is part of the key.`,
    );
  }
  const key = hashed.map(({ name }) => ({ name, descending: false }));
  return {
    target: sql.raw(table.name),
    primary,
    stored: sql.id(column.name),
    wanted: bucketOf(dialectOf(database), key, options.buckets),
  };
}

function checkColumn(owner: string, column: string): void {
  if (typeof column !== "string")
    throw new JobDefinitionError(`${owner} needs the hash column, as in { column: "bucket" }.`);
}
