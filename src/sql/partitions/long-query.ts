import { Database } from "../../database/database.ts";
import { sql, type Row, type Sql } from "../../domain/sql.ts";
import type { DatabaseReader } from "../../domain/transaction.ts";

/** Runs a query that has a term for each partition. PostgreSQL would spend minutes compiling it to machine code. */
export function longQuery(database: DatabaseReader, query: Sql): Promise<Row[]> {
  if (database.dialect !== "postgres" || !(database instanceof Database)) return database.sql`${query}`;
  return database.transaction(async (tx) => {
    await tx.query(sql`set local jit = off`);
    return tx.query(query);
  });
}
