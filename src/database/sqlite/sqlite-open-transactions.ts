import { databaseErrorKind } from "../../domain/retry.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Column, Table } from "../../domain/transaction.ts";
import type { Database } from "../database.ts";
import { cannotTell, type OpenTransaction, type WatchedColumn } from "../open-transactions.ts";

/** There is one writer at a time, so whoever gets the write lock knows that all before it have ended. */
export async function openTransactions(database: Database, watched: WatchedColumn): Promise<OpenTransaction[]> {
  if (await reusesValues(database, watched)) {
    throw cannotTell(
      watched,
      "SQLite gives a deleted row's id to the next row. Declare the column INTEGER PRIMARY KEY AUTOINCREMENT",
    );
  }
  try {
    await database.transactionOnce((tx) => tx.open(), {});
    return [];
  } catch (error) {
    if (databaseErrorKind(error) !== "conflict") throw error;
    return [{ id: "writer", session: "that holds the write lock", stage: "transaction" }];
  }
}

/** Whether the column is the row id of a table that has rows and no sequence. */
async function reusesValues(database: Database, { table, column }: WatchedColumn): Promise<boolean> {
  const query = await lastDrawn(database, table, column);
  return query !== undefined && (await database.query<{ last: string }>(query))[0]?.last === "0";
}

/** Only the row id is drawn, which is a primary key with no index. A table without a sequence counts as having drawn none. */
export async function lastDrawn(database: Database, table: Table, column: Column): Promise<Sql | undefined> {
  const name = table.name.slice(1, -1).replaceAll('""', '"');
  const [rowId] = await database.sql<{ hasSequences: number }>`
    select exists (select 1 from sqlite_schema where name = 'sqlite_sequence') as "hasSequences"
    from pragma_table_info(${name})
    where name = ${column.name} and pk > 0 and not exists (select 1 from pragma_index_list(${name}) where origin = 'pk')`;
  if (!rowId) return undefined;
  const last = rowId.hasSequences ? sql`(select seq from sqlite_sequence where name = ${name} collate nocase)` : sql`0`;
  return sql`select cast(coalesce(${last}, 0) as text) as "last"`;
}
