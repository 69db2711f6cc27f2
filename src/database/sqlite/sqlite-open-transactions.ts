import { databaseErrorKind } from "../../domain/retry.ts";
import type { Database } from "../database.ts";
import type { OpenTransaction } from "../open-transactions.ts";

/** There is one writer at a time, so whoever gets the write lock knows that all before it have ended. */
export async function openTransactions(database: Database): Promise<OpenTransaction[]> {
  try {
    await database.transactionOnce((tx) => tx.open(), {});
    return [];
  } catch (error) {
    if (databaseErrorKind(error) !== "conflict") throw error;
    return [{ id: "writer", session: "that holds the write lock", stage: "transaction" }];
  }
}
