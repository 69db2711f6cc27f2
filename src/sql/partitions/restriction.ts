import { isDeepStrictEqual } from "node:util";
import { Database } from "../../database/database.ts";
import { dialectOf } from "../../database/dialect.ts";
import { BatchError, JobDefinitionError } from "../../errors/errors.ts";
import type { StepScope } from "../../domain/scope.ts";
import { sql, Sql } from "../../domain/sql.ts";
import type { DatabaseReader } from "../../domain/transaction.ts";
import { findColumn } from "../columns.ts";
import { describeKey, KeyOrder, nameOf, type KeyPart } from "../reading/key-order.ts";
import type { RowSource } from "../reading/row-source.ts";
import {
  conditionOf,
  inRange,
  isPart,
  PARTITION_MARK,
  renamedKey,
  showKey,
  type KeyedPart,
  type Part,
  type RangePart,
} from "./part.ts";
import { collationsOf } from "./ranks.ts";

export interface PartitionOptions {
  /**
   * The partition to read, as `step` was given it. Inside a partition, a reader that does not use it is refused,
   * unless this is `false`.
   */
  readonly partition?: KeyedPart | false | undefined;
  /** The columns that hold the partition's key, where this is not the table or query that the plan divided. */
  readonly partitionKey?: readonly string[] | undefined;
}

/** What follows FROM for the rows of a partition, which are to be read in the order of `paging`. */
export async function restrict(
  rows: RowSource,
  paging: readonly KeyPart[],
  { partition: part, partitionKey }: PartitionOptions,
): Promise<{ from: Sql; fromBetween: Sql }> {
  if (!part) return { from: rows.from, fromBetween: rows.from };
  const { database, table } = rows;
  const key = renamedKey(part, partitionKey).map((each) => {
    const column = table && findColumn(table, each.name);
    return column ? { ...each, name: column.name, column } : each;
  });
  const isPlanned = rows.identity === part.source.identity && database.dialect === part.dialect;
  if (!isPlanned && !partitionKey) {
    throw new JobDefinitionError(
      `The partitions divide ${part.source.name} by (${describeKey(part.key)}), and this reader reads something else: ` +
        `${rows.name}. Name its columns that hold that key, as in { partition: part, partitionKey: ["account_id"] }.`,
    );
  }
  const from = sql`${rows.from} and ${conditionOf(dialectOf(database), part, key)}`;
  if (part.strategy !== "sql range") return { from, fromBetween: from };

  const order = new KeyOrder(dialectOf(database), key);
  const isSameKey = isPlanned && describeKey(key) === describeKey(part.key);
  if (!isSameKey) {
    await refuseOtherCollation(rows, key, part);
    await refuseReversedRange(rows, order, part);
  }
  if (!part.from) await refuseNulls(rows, key);
  // The last range stops at the highest key that the plan saw, so that it does not read what other partitions have added.
  // That key says nothing about another table, or the same table in another database.
  const to = isSameKey && part.highest?.database === locationOf(database) ? part.highest.key : undefined;
  const bounded = sql`${from} and ${inRange(order, { to })}`;
  // Given two lower bounds, a database may start each page at the partition's, and pass all the earlier pages again.
  const isImplied = key.every(
    ({ name }, at) => name === paging[at]?.name && paging[at].descending === paging[0]?.descending,
  );
  return { from: bounded, fromBetween: isImplied ? rows.from : bounded };
}

export function locationOf(database: DatabaseReader): string {
  return database instanceof Database ? database.driver.location : "";
}

/** No comparison is true of a null, so its row would be in no partition. */
export async function refuseNulls({ database, from, name, table }: RowSource, key: readonly KeyPart[]): Promise<void> {
  for (const part of key) {
    if (table && !part.column?.nullable) continue;
    const found = await database.sql`select 1 from ${from} and ${nameOf(part)} is null limit 1`;
    if (found.length === 0) continue;
    throw invalidPlan(
      `No partition covers the rows of ${name} in which "${part.name}" is null. ` +
        "Divide it by another key or by keyHash, or filter those rows out and give them a step of their own.",
    );
  }
}

/** Ranges cut under one collation may overlap under another. Each partition checks this before it reads a row. */
async function refuseOtherCollation(rows: RowSource, key: readonly KeyPart[], part: RangePart): Promise<void> {
  const collations = await collationsOf(rows, key);
  const other = key.find((_, at) => part.key[at]?.column && collations[at] !== part.collations[at]);
  if (!other) return;
  throw invalidPlan(
    `"${other.name}" of ${rows.name} does not sort as the key of ${part.source.name} does, so partitions could ` +
      "overlap. Give both the same type and collation, or read a join that has the key itself.",
  );
}

/**
 * Catches another sort order where there are no types to compare, as in a query. If a range's end sorts before its start
 * here, the rows between the two belong to both neighbouring partitions.
 */
async function refuseReversedRange(rows: RowSource, order: KeyOrder, part: RangePart): Promise<void> {
  const { from, below, to } = part;
  const end = below ?? to;
  if (!from || !end) return;
  const reversed = inRange(order, { from: below, above: to, below: from });
  const found = await rows.database.sql`select 1 from ${rows.from} and ${reversed} limit 1`;
  if (found.length === 0) return;
  throw invalidPlan(
    `In ${rows.name}, (${describeKey(order.parts)}) sorts ${showKey(end)} before ${showKey(from)}, and in ` +
      `${part.source.name} it sorts after, so partitions overlap. Give both keys the same type and collation.`,
  );
}

export function invalidPlan(message: string): BatchError {
  return new BatchError("INVALID_PARTITION_PLAN", message);
}

type ReaderOptions = PartitionOptions & { readonly where?: Sql | undefined };

/**
 * Refuses a reader that takes no notice of the partition which it is in, and so would give its rows once for each.
 * It does so even for a plan of one partition, since the mistake would otherwise show only once the table has grown.
 */
export function requirePartitionUse(source: string | Sql, options: ReaderOptions, { step }: StepScope): void {
  const part = step.partition?.values;
  if (!isPart(part) || options.partition === false) return;
  const remedy = remedyFor(part, source, options);
  if (remedy === undefined) return;
  throw new JobDefinitionError(
    `The reader of ${typeof source === "string" ? source : "the query"} does not use its partition, so every partition ` +
      `would read the same rows. ${remedy} If it is right as it is, give it { partition: false }.`,
  );
}

function remedyFor(part: Part, source: string | Sql, options: ReaderOptions): string | undefined {
  switch (part.strategy) {
    case "sql shared":
      return "Partitions that share claims need an indicatorReader.";
    case "sql view":
      return source === part.view ? undefined : "Read the partition's own view: tableReader(part, { key }).";
    case "sql query": {
      const isOwn =
        source instanceof Sql &&
        isDeepStrictEqual([source.texts, source.values], [part.query.texts, part.query.values]);
      return isOwn ? undefined : "Read the partition's own query: queryReader(part).";
    }
    default:
      return usesPartition(options) || isMarked(source)
        ? undefined
        : "Give it { partition: part }, or put inPartition(part) in its SQL.";
  }
}

/** Whether the options keep a reader to the rows of a partition. */
export function usesPartition({ partition, where }: ReaderOptions): boolean {
  return Boolean(partition) || isMarked(where);
}

function isMarked(text: string | Sql | undefined): boolean {
  return text instanceof Sql && text.texts.some((each) => each.includes(PARTITION_MARK));
}
