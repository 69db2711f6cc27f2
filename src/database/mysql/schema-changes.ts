import { TransactionError } from "../../errors/errors.ts";
import { codeOf } from "./mysql-script.ts";
import type { Session } from "./session.ts";

const SCHEMA_CHANGE = /^(create|alter|drop|truncate|rename|analyze|optimize|grant|revoke)\b/;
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
