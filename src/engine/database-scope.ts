import type { StepScope } from "../domain/scope.ts";
import type { DatabaseReader } from "../domain/transaction.ts";
import type { Store } from "../repository/job-repository.ts";

/** The part of a scope through which user code reaches databases. */
export function databaseScope(
  store: Store,
  database: DatabaseReader,
  target = database,
): Pick<StepScope, "database" | "target" | "connect"> {
  return { database, target, connect: async (named) => (named ? store.business.open(named) : database) };
}
