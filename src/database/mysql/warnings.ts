import { DatabaseError, TransactionError } from "../../domain/errors.ts";
import { DUPLICATE_KEY, kindOf, NOT_ROLLED_BACK } from "./mysql-errors.ts";
import { summaryOf, type Session } from "./session.ts";

/**
 * Throws if the last statement's warnings say that it stored other values than it was given, as IGNORE does even in
 * strict mode. IGNORE may pass over duplicates. With `allowsNone`, any warning is an error.
 */
export async function checkWarnings(session: Session, allowsNone = false): Promise<void> {
  for (const { Level, Code, Message } of await session.rows("show warnings")) {
    if (Code === NOT_ROLLED_BACK) {
      throw new TransactionError(
        "A statement changed a table whose engine has no transactions, such as MyISAM, Aria or MEMORY. The change " +
          "cannot be undone, and a restart would repeat it. Check that table, and run: ALTER TABLE … ENGINE = InnoDB",
      );
    }
    if (Level !== "Note" && (allowsNone || (Code !== DUPLICATE_KEY && kindOf(Number(Code)) === "data"))) {
      throw new DatabaseError(kindOf(Number(Code)), String(Code), String(Message));
    }
  }
}

/** A rollback that undoes nothing still warns if the transaction has changed what it could not undo. */
export async function checkEngines(session: Session): Promise<void> {
  await session.send("savepoint batchwright_engines");
  const answer = await session.send("rollback to savepoint batchwright_engines");
  if (summaryOf(answer)?.warningStatus) await checkWarnings(session);
}
