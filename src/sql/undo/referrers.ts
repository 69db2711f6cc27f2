import { dialectOf } from "../../database/dialect.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Column, DatabaseReader } from "../../domain/transaction.ts";
import { groupBy } from "../../values/group-by.ts";
import { findColumn } from "../columns.ts";
import { identifyingKey, RowImages } from "./row-images.ts";

/** A foreign key that refers to a table. */
export interface Referrer {
  /** The table that has it. Without a key of its own, its rows are known by the columns that refer. */
  readonly child: RowImages;
  /** Whether the database deletes or changes its rows with their parent, where it would otherwise refuse. */
  readonly cascades: boolean;
  /** The columns of the parent at whose change the database would clear those of the children. */
  readonly clearedBy: readonly Column[];
  /** Queries for the rows that refer to the parents with these keys: the texts of their keys, and their parents' `ordinal`. */
  childrenOf(keys: readonly string[]): Sql[];
}

export async function referrersOf(database: DatabaseReader, parent: RowImages): Promise<Referrer[]> {
  const dialect = dialectOf(database);
  const parts = await database.sql<{
    name: string;
    child: string;
    own: string;
    referred: string;
    cascades: unknown;
    clears: unknown;
  }>`
    ${dialect.foreignKeysTo(parent.table, parent.name)}`;
  const referrers: Referrer[] = [];
  for (const [first, ...rest] of groupBy(parts, ({ name, child }) => `${child} ${name}`).values()) {
    if (!first) continue;
    const pairs = [first, ...rest];
    const table = await database.table(first.child);
    const key = (await identifyingKey(database, table)) ?? pairs.map(({ own }) => findColumn(table, own));
    const child = new RowImages(first.child, table, dialect, key);
    const referred = sql.join(pairs.map((pair, at) => sql`${sql.id(pair.referred)} as ${sql.raw(`r${at}`)}`));
    const tests = sql.join(
      pairs.map(({ own }, at) => sql`${sql.id("c", own)} = ${sql.raw(`p.r${at}`)}`),
      " and ",
    );
    referrers.push({
      child,
      cascades: Boolean(first.cascades),
      clearedBy: first.clears ? pairs.map((pair) => findColumn(parent.table, pair.referred)) : [],
      childrenOf: (keys) =>
        keys.length === 0
          ? []
          : parent
              .selecting(
                referred,
                parent.key,
                keys.map((each) => parent.keyValues(each)),
              )
              .map(
                (parents) => sql`select ${child.textsOf(key, "c")}, p.ordinal as ordinal
                from (${parents}) p join ${sql.raw(table.name)} c on ${tests}`,
              ),
    });
  }
  return referrers;
}

/** The first row that refers to one of the parents with these keys, and is not one of them itself. */
export async function firstChild(
  source: Pick<DatabaseReader, "sql">,
  parent: RowImages,
  referrers: readonly Referrer[],
  keys: readonly string[],
): Promise<{ table: string; key: string; parentKey: string } | undefined> {
  for (const referrer of referrers) {
    const { child } = referrer;
    const among = new Set(child.table.name === parent.table.name ? keys : []);
    for (const query of referrer.childrenOf(keys)) {
      const rows = await source.sql`${query} limit ${sql.raw(String(among.size + 1))}`;
      const row = rows.find((each) => !among.has(child.keyIn(each)));
      if (row)
        return {
          table: child.name,
          key: child.describe(child.keyIn(row)),
          parentKey: keys[Number(row.ordinal)] as string,
        };
    }
  }
  return undefined;
}
