import { unnested } from "../../database/postgres/postgres-encoding.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Column, DialectName } from "../../domain/transaction.ts";
import { operand } from "../operand.ts";
import type { Key, KeyPart } from "../reading/key-order.ts";
import type { RowSource } from "../reading/row-source.ts";
import { unionAll } from "./union-all.ts";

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
  const given =
    database.dialect === "postgres"
      ? [
          unnested(
            [PLACE, ...columns],
            keys.flatMap((key, n) => [n, ...key]),
          ),
        ]
      : keys.map(
          (key, n) =>
            sql`select ${sql.raw(String(n))} as n, ${named(columns.map((column, at) => typed(database.dialect, column, key[at])))}`,
        );
  const empty = sql`select -1 as n, ${named(columns.map(({ name }) => sql.id(name)))} from ${from} and 1 = 0`;
  const ranked = await database.sql`
    select n, dense_rank() over (order by ${sql.join(names)}) as place from (${unionAll([empty, ...given])}) as bounds`;
  const places = new Map(ranked.map(({ n, place }) => [keys[Number(n)], Number(place)]));
  return (key) => places.get(key) as number;
}

/** The common collations each sort these in another way. */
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

/** A value as the column would hold it. A union, unlike a comparison, converts nothing to the column's type. */
function typed(dialect: DialectName, column: Column, value: unknown): unknown {
  const given = operand(dialect, column, value);
  const { type } = column;
  if (dialect === "sqlite") {
    if (isText(column)) return sql`cast(${given} as text)`;
    const isNumber = type !== "" && typeof given === "string" && given.trim() !== "" && Number.isFinite(Number(given));
    return isNumber ? sql`cast(${given} as numeric)` : given;
  }
  const cast = MYSQL_CASTS.find(([pattern]) => pattern.test(type))?.[1];
  return cast ? sql`cast(${given} as ${sql.raw(cast)})` : given;
}

const MYSQL_CASTS = [
  [/^(date|datetime|timestamp)$/, "datetime(6)"],
  [/^time$/, "time(6)"],
  [/int$|^(decimal|year)$/, "decimal(65, 25)"],
  [/^double$/, "double"],
] as const;

export function isText({ type }: Column): boolean {
  return /char|clob|text/i.test(type);
}
