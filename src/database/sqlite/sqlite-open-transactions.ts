import { databaseErrorKind } from "../../domain/retry.ts";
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

/** Whether the column is the row id, which is a primary key with no index, of a table that has rows and no sequence. */
async function reusesValues(database: Database, { table, column }: WatchedColumn): Promise<boolean> {
  const name = table.name.slice(1, -1).replaceAll('""', '"');
  const [rowId] = await database.sql<{ hasSequences: number }>`
    select exists (select 1 from sqlite_schema where name = 'sqlite_sequence') as "hasSequences"
    from pragma_table_info(${name})
    where name = ${column.name} and pk > 0 and not exists (select 1 from pragma_index_list(${name}) where origin = 'pk')`;
  if (!rowId) return false;
  if (!rowId.hasSequences) return true;
  return (await database.sql`select 1 from sqlite_sequence where name = ${name} collate nocase`).length === 0;
}
