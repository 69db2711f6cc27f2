import type { Cursor } from "../../domain/transaction.ts";
import type { Awaitable } from "../../runtime/awaitable.ts";
import type { Connection, Statement } from "../driver.ts";
import type { Namespaces } from "./footprint.ts";

/** What it takes, on one kind of database, for a savepoint to act as a transaction and for a rollback to undo all. */
export interface SandboxRules {
  /** Set where one connection can reach the tables of another that has a different default schema. */
  readonly namespaces?: Namespaces;
  /** Called as the one real transaction begins. It is synchronous where the library is. */
  begin?(connection: Connection): Awaitable<unknown>;
  /** Does what only a COMMIT would, such as checking deferred constraints, and throws what that would. */
  commit(connection: Connection): Awaitable<unknown>;
  /** Whether an error says that a change has been made which no rollback undoes. */
  isLasting?(error: unknown): boolean;
  /** What goes before and after a query, inside a savepoint that is then rolled back, so that it cannot write. */
  readonly readOnly: { readonly enter: readonly Statement[]; readonly leave: readonly Statement[] };
  /** A cursor inside the transaction. Nothing else runs on the connection until it has been read to its end. */
  cursor(connection: Connection, query: Statement): Awaitable<Pick<Cursor, "fetch">>;
  /** Why a statement of the job's may not run, if a rollback would not undo it. */
  refusalOf(text: string): string | undefined;
  /** What to run in its place, if it is known to do nothing and could not run as it is. */
  standIn?(text: string): string | undefined;
}

export const MOVES_SEQUENCE = "SETVAL moves a sequence for good, and may move it back";
