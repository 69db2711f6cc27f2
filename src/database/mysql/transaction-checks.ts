import type { ResultSetHeader } from "mysql2";
import { DatabaseError, TransactionError } from "../../errors/errors.ts";
import { DUPLICATE_KEY, kindOf, NOT_ROLLED_BACK } from "./mysql-errors.ts";
import { codeOf } from "./mysql-script.ts";
import { summaryOf, type Session } from "./session.ts";

/**
 * Throws if the last statement's warnings say that it stored other values than it was given, as IGNORE does even in
 * strict mode. IGNORE may pass over duplicates. With `allowsNone`, any warning is an error. Resolves to how many it saw.
 */
export async function checkWarnings(session: Session, allowsNone = false): Promise<number> {
  const warnings = await session.rows("show warnings");
  for (const { Level, Code, Message } of warnings) {
    if (Code === NOT_ROLLED_BACK) throw withoutTransactions();
    if (Level !== "Note" && (allowsNone || (Code !== DUPLICATE_KEY && kindOf(Number(Code)) === "data"))) {
      throw new DatabaseError(kindOf(Number(Code)), String(Code), String(Message));
    }
  }
  return warnings.length;
}

/**
 * The server lists only a statement's first warnings. Throws if one past the `listed` ones may be of a clipped value,
 * which it cannot be without IGNORE, nor if each warning stands for a row that was passed over.
 */
export function checkUnlistedWarnings(text: string, { info }: ResultSetHeader, listed: number): void {
  const count = (name: string): number => Number(new RegExp(`${name}: (\\d+)`).exec(info)?.[1] ?? 0);
  const warnings = count("Warnings");
  if (warnings <= listed || warnings === count("Duplicates") || !/\bignore\b/.test(codeOf(text))) return;
  const message =
    `A statement with IGNORE gave ${warnings} warnings, and the server lists only ${listed}, so it may have clipped a ` +
    "value unseen. Leave out IGNORE, give the statement fewer rows, or raise the server's max_error_count.";
  throw new DatabaseError("fatal", undefined, message);
}

/** A rollback that undoes nothing still warns if the transaction has changed what it could not undo. */
export async function checkEngines(session: Session): Promise<void> {
  await session.send("savepoint batchwright_engines");
  const answer = await session.send("rollback to savepoint batchwright_engines");
  if (summaryOf(answer)?.warningStatus) await checkWarnings(session);
}

export const WITHOUT_TRANSACTIONS =
  "A statement used a table whose engine has no transactions, such as MyISAM, Aria or MEMORY. A change to it " +
  "cannot be undone, and a restart would repeat it. Check that table, and run: ALTER TABLE … ENGINE = InnoDB. " +
  "The server says the same of CREATE TEMPORARY TABLE: use an ordinary table in its place.";

export function withoutTransactions(): TransactionError {
  return new TransactionError(WITHOUT_TRANSACTIONS);
}

export const SCHEMA_CHANGE = /^(create|alter|drop|truncate|rename|analyze|optimize|grant|revoke)\b/;
const LOCKING_READ = /\bfor (update|share)\b|\block in share mode\b/;

/** The server counts these wherever they run, so also inside a function that a query calls. */
const WRITES = `show session status where variable_name rlike '^Com_(insert|update|delete|replace|load|savepoint)'`;

/** Knows whether a tasklet's transaction is still empty, so that it can be ended for a statement that commits. */
export class SchemaChanges {
  readonly #session: Session;
  #writesAtStart: string | undefined;
  #holdsLocks = false;

  constructor(session: Session) {
    this.#session = session;
  }

  /** Called before each statement of the transaction. */
  async note(text: string): Promise<void> {
    this.#writesAtStart ??= await this.#writes();
    this.#holdsLocks ||= /\b(for|lock)\b/i.test(text) && LOCKING_READ.test(codeOf(text));
  }

  /** Throws unless running the statement outside the transaction, and again after a kill, loses nothing. */
  async check(text: string): Promise<void> {
    if (!SCHEMA_CHANGE.test(codeOf(text))) throw wouldCommit(text);
    if (isSwap(text)) {
      throw new TransactionError(
        "A swap of tables commits by itself, so after a kill it would run again and swap them back. " +
          "Rename the old table to a name that stays taken, as in RENAME TABLE t TO t_old, t_new TO t.",
      );
    }
    if (this.#holdsLocks || (await this.#writes()) !== this.#writesAtStart) throw wouldCommit(text);
  }

  async #writes(): Promise<string> {
    return JSON.stringify(await this.#session.rows(WRITES));
  }
}

function isSwap(text: string): boolean {
  const code = codeOf(text.replaceAll("`", ""));
  if (!code.startsWith("rename ")) return /\bexchange partition\b/.test(code);
  const pairs = [...code.matchAll(/([^ ,]+) to ([^ ,]+)/g)];
  return pairs.every(([, from]) => pairs.some(([, , to]) => to === from));
}

export function wouldCommit(text: string): TransactionError {
  const code = codeOf(text);
  const advice = SCHEMA_CHANGE.test(code)
    ? "Move it to a tasklet of its own, or to the start of one, before any write, lock or savepoint."
    : "Leave out COMMIT, LOCK TABLES and changes to the schema, also inside a procedure.";
  const what = /^\w+( \w+)?/.exec(code)?.[0].toUpperCase();
  return new TransactionError(
    `${what} is not allowed here: on MySQL and MariaDB it would commit the transaction without its checkpoint. ${advice}`,
  );
}
