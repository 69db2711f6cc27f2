import { dialectOf } from "../../database/dialect.ts";
import { sql } from "../../domain/sql.ts";
import type { Column, DatabaseReader } from "../../domain/transaction.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { Partitioner } from "../../item/partitioner.ts";
import { checkKeys } from "../../values/option-checks.ts";
import { findColumn } from "../columns.ts";
import { hasValues } from "../matching.ts";
import type { Key } from "../reading/key-order.ts";
import { storable } from "../reading/keyed-source.ts";
import { checkDivideOptions, checkTableName, divisible, type DivideOptions } from "./divisible.ts";
import { givenRanges, type GapOption } from "./given-ranges.ts";
import type { Range, RangePart } from "./part.ts";
import { invalidPlan } from "./restriction.ts";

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
  checkDivideOptions("partitionTable", table, options, [
    "key",
    "rangesIn",
    "program",
    "columns",
    "high",
    "allowEmptyGaps",
  ]);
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
