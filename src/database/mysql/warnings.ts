import { DatabaseError, TransactionError } from "../../errors/errors.ts";
import { DUPLICATE_KEY, errnoOf, kindOf, NO_SAVEPOINTS, NOT_ROLLED_BACK } from "./mysql-errors.ts";
import { summaryOf, type Session } from "./session.ts";

/**
 * Throws if the last statement's warnings say that it stored other values than it was given, as IGNORE does even in
 * strict mode. IGNORE may pass over duplicates. With `allowsNone`, any warning is an error.
 */
export async function checkWarnings(session: Session, allowsNone = false): Promise<void> {
  for (const { Level, Code, Message } of await session.rows("show warnings")) {
    if (Code === NOT_ROLLED_BACK) throw withoutTransactions();
    if (Level !== "Note" && (allowsNone || (Code !== DUPLICATE_KEY && kindOf(Number(Code)) === "data"))) {
      throw new DatabaseError(kindOf(Number(Code)), String(Code), String(Message));
    }
  }
}

/** A rollback that undoes nothing still warns if the transaction has changed what it could not undo. */
export async function checkEngines(session: Session): Promise<void> {
  await session.send("savepoint batchwright_engines").catch((error: unknown) => {
    throw errnoOf(error) === NO_SAVEPOINTS ? withoutTransactions() : error;
  });
  const answer = await session.send("rollback to savepoint batchwright_engines");
  if (summaryOf(answer)?.warningStatus) await checkWarnings(session);
}

function withoutTransactions(): TransactionError {
  return new TransactionError(
    "A statement used a table whose engine has no transactions, such as MyISAM, Aria or MEMORY. A change to it " +
      "cannot be undone, and a restart would repeat it. Check that table, and run: ALTER TABLE … ENGINE = InnoDB. " +
      "The server says the same of CREATE TEMPORARY TABLE: use an ordinary table in its place.",
  );
}
