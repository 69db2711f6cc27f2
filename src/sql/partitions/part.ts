import { dialectOf, type Dialect } from "../../database/dialect.ts";
import { itemToJson } from "../../domain/reject.ts";
import { Sql, sql } from "../../domain/sql.ts";
import type { DialectName } from "../../domain/transaction.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import { describeKey, KeyOrder, nameOf, operandFor, type Key, type KeyPart } from "../reading/key-order.ts";
import { endOfGroup } from "../../database/sql-text.ts";

// These are stored as the plan, so a later version must be able to read each of them.

/** What a plan divided, and by which columns. */
export interface Division {
  readonly dialect: DialectName;
  /** The table or query, as its RowSource names and identifies it. */
  readonly source: { readonly name: string; readonly identity: string };
  readonly key: readonly KeyPart[];
}

/** The keys from `from`, up to but without `below`, or up to and with `to`. An end that is not given is open. */
export interface Range {
  readonly from?: Key | undefined;
  readonly below?: Key | undefined;
  readonly to?: Key | undefined;
}

/** `above` is for a gap that follows an inclusive bound. It is never stored. */
export type Interval = Range & { readonly above?: Key | undefined };

export interface RangePart extends Division, Range {
  readonly strategy: "sql range";
  /** Of each column of a table's key. Ranges cut under one collation may overlap under another. */
  readonly collations: readonly string[];
  /** In the last part of a computed plan: the highest key that the table in that database had. */
  readonly highest?: { readonly key: Key; readonly database: string } | undefined;
}

export interface ListPart extends Division {
  readonly strategy: "sql list";
  readonly values: readonly unknown[];
}

export interface HashPart extends Division {
  readonly strategy: "sql hash";
  /** From 0. */
  readonly bucket: number;
  readonly buckets: number;
}

/** The rows with certain keys. It goes to a reader's `partition` option, or to `inPartition`. */
export type KeyedPart = RangePart | ListPart | HashPart;

/** It goes to `tableReader` in place of a name. */
export interface ViewPart {
  readonly strategy: "sql view";
  readonly view: string;
}

/** It goes to `queryReader` in place of a query. */
export interface QueryPart {
  readonly strategy: "sql query";
  readonly query: Pick<Sql, "texts" | "values" | "backticked">;
}

/** It names no rows: the partition takes whichever are free. */
export interface SharedPart {
  readonly strategy: "sql shared";
}

export type Part = KeyedPart | ViewPart | QueryPart | SharedPart;

export function isPart(values: unknown): values is Part {
  return /^sql (range|list|hash|view|query|shared)$/.test(String((values as Partial<Part> | undefined)?.strategy));
}

export function isKeyedPart(values: unknown): values is KeyedPart {
  return isPart(values) && "key" in values;
}

export function queryOf({ query }: QueryPart): Sql {
  return new Sql(query.texts, query.values, query.backticked);
}

/** A key, for a message. */
export function showKey(key: Key): string {
  const shown = key.map((value) => {
    if (value instanceof Uint8Array) return `0x${Buffer.from(value).toString("hex")}`;
    return typeof value === "bigint" ? String(value) : itemToJson(value);
  });
  return shown.length === 1 ? shown.join() : `(${shown.join(", ")})`;
}

/** A range, for a message. */
export function showRange({ from, above, below, to }: Interval): string {
  const ends = Object.entries({ from, above, below, "up to": to });
  return ends.flatMap(([word, key]) => (key ? [`${word} ${showKey(key)}`] : [])).join(" and ") || "of any value";
}

/** Stands in the text of `inPartition`, so that a reader can tell that its query has heeded the partition. */
export const PARTITION_MARK = "/* in partition */";

/**
 * A condition that is true of a partition's rows, for your own SQL. `columns` hold the key, as in `["u.account_id"]`,
 * and must have the types and collations of the columns that the plan divided. The default is those columns.
 */
export function inPartition(part: KeyedPart, columns?: readonly string[]): Sql {
  const key = renamedKey(part, columns).map(({ name, ...rest }) => {
    const names = columns ? name.split(".") : [name];
    return { ...rest, name: names.at(-1) ?? "", qualifiers: names.slice(0, -1) };
  });
  return sql`(${sql.raw(PARTITION_MARK)} ${conditionOf(dialectOf(part), part, key)})`;
}

/** A query without the condition of its `inPartition`, if it has one. */
export function withoutPartition({ texts, values, backticked }: Sql): Sql | undefined {
  const cut = (all: readonly string[]): string[] => {
    const text = all.join("\0");
    const start = text.indexOf(`(${PARTITION_MARK}`);
    return `${text.slice(0, start)}(1 = 1)${text.slice(endOfGroup(text, start))}`.split("\0");
  };
  const first = texts.findIndex((text) => text.includes(PARTITION_MARK));
  if (first < 0) return undefined;
  const left = cut(texts);
  const query = new Sql(left, values.toSpliced(first, texts.length - left.length), cut(backticked));
  return withoutPartition(query) ?? query;
}

/** A partition's key, with the names that its columns have in another table or query. */
export function renamedKey(part: KeyedPart, names: readonly string[] | undefined): readonly KeyPart[] {
  if (!isKeyedPart(part)) {
    throw new JobDefinitionError(
      "A partition is what `step` is given by evenSplit, keyRanges, keyLists, partitionTable, keyHash or hashColumn.",
    );
  }
  if (names === undefined) return part.key;
  if (!Array.isArray(names) || names.length !== part.key.length) {
    throw new JobDefinitionError(
      `The partitions go by (${describeKey(part.key)}), so they need a list with one column for each of those.`,
    );
  }
  return part.key.map((each, at) => ({ ...each, name: String(names[at]) }));
}

export function conditionOf(dialect: Dialect, part: KeyedPart, key: readonly KeyPart[]): Sql {
  if (part.strategy === "sql range") return inRange(new KeyOrder(dialect, key), part);
  if (part.strategy === "sql list") return inList(dialect, key[0] as KeyPart, part.values);
  return sql`${bucketOf(dialect, key, part.buckets)} = ${sql.raw(String(part.bucket))}`;
}

export function inRange(order: KeyOrder, { from, above, below, to }: Interval): Sql {
  const tests = [
    from && order.compare(">=", from),
    above && order.compare(">", above),
    below && order.compare("<", below),
    to && order.compare("<=", to),
  ].filter((test) => test !== undefined);
  return tests.length > 0 ? sql.join(tests, " and ") : sql`1 = 1`;
}

export function inList(dialect: Dialect, part: KeyPart, values: readonly unknown[]): Sql {
  return sql`${nameOf(part)} in (${sql.join(values.map((value) => operandFor(dialect, part, value)))})`;
}

/** A number from 0 and below `buckets` that depends on the key alone. It is never null, even if the key is. */
export function bucketOf(dialect: Dialect, key: readonly KeyPart[], buckets: number): Sql {
  return sql`(${dialect.hashOf(sql.join(key.map(nameOf)))} % ${sql.raw(String(buckets))})`;
}
