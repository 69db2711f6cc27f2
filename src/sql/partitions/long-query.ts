import { Database } from "../../database/database.ts";
import { dialectOf } from "../../database/dialect.ts";
import { sql, type Row, type Sql } from "../../domain/sql.ts";
import type { DatabaseReader } from "../../domain/transaction.ts";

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
