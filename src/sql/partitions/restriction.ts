import { Database } from "../../database/database.ts";
import { dialectOf } from "../../database/dialect.ts";
import { BatchError, JobDefinitionError } from "../../errors/errors.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { DatabaseReader } from "../../domain/transaction.ts";
import { findColumn } from "../columns.ts";
import { describeKey, KeyOrder, nameOf, type KeyPart } from "../reading/key-order.ts";
import type { RowSource } from "../reading/row-source.ts";
import { conditionOf, inRange, standIns } from "./conditions.ts";
import { showKey, type KeyedPart, type RangePart } from "./part.ts";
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
  const key = standIns(part, partitionKey).map((each) => {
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
    await refuseUpsideDown(rows, order, part);
  }
  if (!part.from) await refuseNulls(rows, key);
  // What earlier partitions have added to the table is not read. In any other source, higher keys are not news.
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
    throw unsound(
      `No partition covers the rows of ${name} in which "${part.name}" is null. ` +
        "Divide it by another key or by keyHash, or filter those rows out and give them a step of their own.",
    );
  }
}

/** Every partition finds this for itself, so none does any work. */
async function refuseOtherCollation(rows: RowSource, key: readonly KeyPart[], part: RangePart): Promise<void> {
  const collations = await collationsOf(rows, key);
  const other = key.find((_, at) => part.key[at]?.column && collations[at] !== part.collations[at]);
  if (!other) return;
  throw unsound(
    `"${other.name}" of ${rows.name} does not sort as the key of ${part.source.name} does, so partitions could ` +
      "overlap. Give both the same type and collation, or read a join that has the key itself.",
  );
}

/** For what types do not show, as in a query. The rows between such a range's ends are in both its neighbours. */
async function refuseUpsideDown(rows: RowSource, order: KeyOrder, part: RangePart): Promise<void> {
  const { from, below, to } = part;
  const end = below ?? to;
  if (!from || !end) return;
  const upsideDown = inRange(order, { from: below, above: to, below: from });
  const found = await rows.database.sql`select 1 from ${rows.from} and ${upsideDown} limit 1`;
  if (found.length === 0) return;
  throw unsound(
    `In ${rows.name}, (${describeKey(order.parts)}) sorts ${showKey(end)} before ${showKey(from)}, and in ` +
      `${part.source.name} it sorts after, so partitions overlap. Give both keys the same type and collation.`,
  );
}

export function unsound(message: string): BatchError {
  return new BatchError("INVALID_PARTITION_PLAN", message);
}
