import { dialectOf } from "../../database/dialect.ts";
import { Sql, sql } from "../../domain/sql.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { MAX_PARTITIONS, partitionCount, type PlanScope } from "../../item/partitioner.ts";
import { checkKeys, checkWhole } from "../../values/option-checks.ts";
import { findColumn, primaryKey, uniqueKeys } from "../columns.ts";
import type { DatabaseOption } from "../database.ts";
import { describeKey, KeyOrder, orderFlaw, type Key } from "../reading/key-order.ts";
import { storable } from "../reading/keyed-source.ts";
import { filterOf, queryRows, tableRows, type RowSource } from "../reading/row-source.ts";
import type { Division } from "./part.ts";
import { ranksOf } from "./ranks.ts";
import { invalidPlan, refuseNulls } from "./restriction.ts";

export interface DivideOptions extends DatabaseOption {
  /** The columns to divide by. Rows with equal keys stay together. The default is a table's primary key. */
  readonly key?: readonly string[];
  /** The rows that count for the plan and its checks. The reader needs its own filter. */
  readonly where?: Sql;
  /** Lets a partition span several of those into which the database itself has divided the table by range. */
  readonly spanNative?: boolean;
}

export interface CountOption {
  /** How many partitions to make. The default is four for each worker, or fewer for a small input. */
  readonly partitions?: number;
}

/** Fewer rows do not repay what a partition costs. */
const LEAST_ROWS = 1000;

/** A table or query with the key that it is to be divided by. */
export interface Divisible extends RowSource {
  readonly order: KeyOrder;
  /** Whether the key is that of a unique index. */
  readonly isIndexed: boolean;
  /** What was divided and by which key. Each partition stores a copy. */
  readonly division: Division;
}

/** Checks what can be checked when the job is defined. `more` are the strategy's own options. */
export function checkDivideOptions(
  strategy: string,
  source: string | Sql,
  options: DivideOptions & CountOption,
  more: readonly string[],
): void {
  if (typeof source !== "string" && !(source instanceof Sql)) {
    throw new JobDefinitionError(`${strategy} takes the name of the table to divide, and then its options.`);
  }
  checkKeys(options ?? {}, ["where", "spanNative", ...more, "database"], strategy);
  checkKeyNames(strategy, options?.key);
  checkPartitionCount(`${strategy}: partitions`, options?.partitions);
}

export function checkKeyNames(owner: string, key: readonly string[] | undefined): void {
  if (key === undefined || (Array.isArray(key) && key.length > 0 && key.every((name) => typeof name === "string")))
    return;
  throw new JobDefinitionError(`${owner}: a key is a list of column names, as in ["id"].`);
}

export function isComplete(values: readonly unknown[]): boolean {
  return values.every((value) => value !== null && value !== undefined);
}

export function checkPartitionCount(what: string, count: number | undefined): void {
  if (count !== undefined) checkWhole(count, 1, MAX_PARTITIONS, what);
}

export async function divisible(
  source: string | Sql,
  options: DivideOptions,
  scope: Pick<PlanScope, "connect">,
): Promise<Divisible> {
  const database = await scope.connect(options.database);
  const rows: RowSource =
    source instanceof Sql
      ? queryRows(database, source, options.where)
      : await tableRows(database, source, options.where);
  const { table, name, identity } = rows;
  const unique = table ? await uniqueKeys(database, table) : [];
  const names = options.key ?? primaryKey(unique)?.map((column) => column.name);
  if (!names) {
    throw new JobDefinitionError(
      `There is no primary key in ${name}. Name the columns to divide it by, as in { key: ["id"] }.`,
    );
  }
  const key = names.map((each) => {
    const column = table && findColumn(table, each);
    return { name: column?.name ?? each, descending: false, column };
  });
  return {
    ...rows,
    order: new KeyOrder(dialectOf(database), key),
    isIndexed: unique.some(
      ({ columns, admitsTies }) =>
        !admitsTies && columns.length === key.length && columns.every((column, at) => column === key[at]?.column),
    ),
    division: { dialect: database.dialect, source: { name, identity }, key },
  };
}

/** Ranges need a key that compares as it sorts. */
export async function refuseUnordered(rows: Divisible): Promise<void> {
  const flaw = await orderFlaw(rows, rows.order.parts);
  if (flaw === undefined) return;
  throw new JobDefinitionError(
    `Cannot divide ${rows.name} into ranges of ${flaw}. Use another key, keyLists or keyHash.`,
  );
}

/** The same source, with only the rows that pass `condition`. */
export function narrowed(rows: Divisible, condition: Sql): Divisible {
  return { ...rows, from: sql`${rows.from} and ${condition}` };
}

export async function countOf({ database, from }: RowSource): Promise<number> {
  const [row] = await database.sql`select count(*) as n from ${from}`;
  return Number(row?.n);
}

export function countFor(size: number, scope: PlanScope): number {
  return partitionCount(size, LEAST_ROWS, scope);
}

/** The key of the row that is `offset` rows from the first or from the last. */
export async function keyAt(
  { database, from, order }: Divisible,
  end: "forwards" | "backwards",
  offset = 0,
): Promise<Key | undefined> {
  const [row] = await database.sql`
    select ${order.columns} from ${from} order by ${order[end]} limit 1 offset ${sql.raw(String(offset))}`;
  return row && storable(Object.values(row));
}

/** Given bounds can be checked only under the key's types, which the catalogue has for a table and not for a query. */
export function checkTableName(strategy: string, table: string): void {
  if (typeof table !== "string") throw new JobDefinitionError(`${strategy} takes the name of a table or view.`);
}

/** One of the database's own range partitions, with the first and last key in it. */
interface NativePartition {
  readonly name: string;
  readonly first: Key;
  readonly last: Key;
  /** PostgreSQL's default partition has the rows before, between and after the others. */
  readonly isDefault: boolean;
}

type Ranking = { readonly rank: (key: Key) => number; readonly native: readonly NativePartition[] };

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

/** For a plan of `keys` that somebody has chosen: refuses nulls, and ranks them among the database's own partitions. */
export async function rankChosen(rows: Divisible, keys: readonly Key[], options: DivideOptions): Promise<Ranking> {
  await refuseNulls(rows, rows.order.parts);
  const native = await nativePartitions(rows, options);
  const ends = native.flatMap(({ first, last }) => [first, last]);
  return { rank: await ranksOf(rows, rows.order.parts, [...keys, ...ends]), native };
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
