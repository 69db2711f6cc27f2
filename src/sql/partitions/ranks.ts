import { Database } from "../../database/database.ts";
import { dialectOf } from "../../database/dialect.ts";
import { sql, type Row, type Sql } from "../../domain/sql.ts";
import type { Column, DatabaseReader } from "../../domain/transaction.ts";
import type { Key, KeyPart } from "../reading/key-order.ts";
import type { RowSource } from "../reading/row-source.ts";

/**
 * Has the database sort `keys` as it would if they were in the table, and gives the place of each. Keys that it holds
 * equal have the same place. No row is read: an empty query of the table lends the keys its types and collations.
 */
export async function ranksOf(
  { database, from }: RowSource,
  parts: readonly KeyPart[],
  keys: readonly Key[],
): Promise<(key: Key) => number> {
  const columns = parts.map(({ name, column }) => ({ ...(column as Column), name }));
  const names = columns.map((_, at) => sql.raw(`k${at}`));
  const named = (values: readonly unknown[]): Sql => sql.join(values.map((value, at) => sql`${value} as ${names[at]}`));
  const dialect = dialectOf(database);
  const typed = (key: Key): unknown[] =>
    columns.map((column, at) => dialect.castTo?.(column, dialect.operandFor(column)(key[at])));
  const numbered = (key: Key, n: number): unknown[] => [n, ...key];
  const given = dialect.unnest
    ? [dialect.unnest([PLACE, ...columns], keys.flatMap(numbered))]
    : keys.map((key, n) => sql`select ${sql.raw(String(n))} as n, ${named(typed(key))}`);
  const empty = sql`select -1 as n, ${named(columns.map(({ name }) => sql.id(name)))} from ${from} and 1 = 0`;
  const ranked = await database.sql`
    select n, dense_rank() over (order by ${sql.join(names)}) as place from (${unionAll([empty, ...given])}) as bounds`;
  const places = new Map(ranked.map(({ n, place }) => [keys[Number(n)], Number(place)]));
  return (key) => places.get(key) as number;
}

/** No two of the common collations sort these alike, so their order identifies a collation. */
const PROBES = ["a", "A", "b", "B", "_", "-b", "10", "9"].map((text) => [text]);

/** How each column of a key sorts text, in a form that can be compared with another's. It is empty for other types. */
export async function collationsOf(rows: RowSource, parts: readonly KeyPart[]): Promise<string[]> {
  const collations: string[] = [];
  for (const part of parts) {
    const rank = part.column && isText(part.column) ? await ranksOf(rows, [part], PROBES) : undefined;
    collations.push(rank ? PROBES.map(rank).join("") : "");
  }
  return collations;
}

const PLACE: Column = { name: "n", type: "integer", nullable: false, generated: false };

export function isText({ type }: Column): boolean {
  return /char|clob|text/i.test(type);
}

/** Runs a query that has a term for each partition. */
export function longQuery(database: DatabaseReader, query: Sql): Promise<Row[]> {
  const setting = dialectOf(database).beforeLongQuery;
  if (!setting || !(database instanceof Database)) return database.sql`${query}`;
  return database.transaction(async (tx) => {
    await tx.query(setting);
    return tx.query(query);
  });
}

/** One query of many. SQLite takes 500 in a row, and PostgreSQL's parser recurses for each, so they are nested. */
export function unionAll(queries: readonly Sql[]): Sql {
  if (queries.length <= 100) return sql.join(queries, " union all ");
  return unionAll(inGroups(queries, 100).map((some) => sql`select * from (${unionAll(some)}) as part`));
}

export function inGroups<T>(all: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(all.length / size) }, (_, at) => all.slice(at * size, (at + 1) * size));
}
