import { dialectOf } from "../../database/dialect.ts";
import type { Database } from "../../database/database.ts";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { StepScope } from "../../domain/scope.ts";
import type { Sql } from "../../domain/sql.ts";
import type { Transaction } from "../../domain/transaction.ts";
import type { Tables } from "../schema/tables.ts";

/** The inbox, the outbox and the tally of skips in the database on which a step's transactions run. */
export interface MessageStore {
  readonly database: Database;
  readonly tables: Pick<Tables, "inbox" | "outbox" | "tally">;
}

const MESSAGE_STORE = Symbol.for("batchwright.messageStore");

/** The part of a scope from which {@link messageStoreOf} gets the store back. */
export function messageScope(store: MessageStore): object {
  return { [MESSAGE_STORE]: store };
}

export function messageStoreOf(scope: StepScope): MessageStore {
  if (MESSAGE_STORE in scope) return scope[MESSAGE_STORE] as MessageStore;
  throw new JobDefinitionError("A reader or writer of messages works only inside a step, with the step's own scope.");
}

/** Queues rows for one of the two tables. `types` has the name and the type of each column. */
export function insertRows(
  tx: Transaction,
  table: Sql,
  types: Record<string, string>,
  values: readonly unknown[],
): void {
  const columns = Object.entries(types).map(([name, type]) => ({ name, type, nullable: false, generated: false }));
  const name = dialectOf(tx).textOf(table);
  tx.insert({ name, columns, bulkLoadable: true, durable: true }, columns, values);
}
