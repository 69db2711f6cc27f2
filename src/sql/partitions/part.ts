import { itemToJson } from "../../domain/reject.ts";
import { Sql } from "../../domain/sql.ts";
import type { DialectName } from "../../domain/transaction.ts";
import type { Key, KeyPart } from "../reading/key-order.ts";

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
  const shown = key.map((value) =>
    typeof value === "bigint"
      ? String(value)
      : value instanceof Uint8Array
        ? `0x${Buffer.from(value).toString("hex")}`
        : itemToJson(value),
  );
  return shown.length === 1 ? shown.join() : `(${shown.join(", ")})`;
}

/** A range, for a message. `above` is for a gap that follows an inclusive bound. */
export function showRange({ from, above, below, to }: Range & { readonly above?: Key | undefined }): string {
  const ends = Object.entries({ from, above, below, "up to": to });
  return ends.flatMap(([word, key]) => (key ? [`${word} ${showKey(key)}`] : [])).join(" and ") || "of any value";
}
