import type { Database } from "../database/database.ts";
import type { StepScope } from "../domain/scope.ts";
import type { DatabaseRef } from "../domain/transaction.ts";
import type { Ownership } from "../repository/launches/ownership.ts";
import { repositoryScope } from "../repository/history/reject-reader.ts";
import { fenceDisplaced } from "../repository/checkpoints/target-fence.ts";

/** The part of a scope through which user code reaches databases. */
export function databaseScope(
  execution: Pick<Ownership, "store" | "executionId">,
  database: Database,
  target = database,
): Pick<StepScope, "database" | "target" | "connect"> {
  // A step's own are fenced when it starts.
  const fenced = new Set([database, target]);
  const connect = async (named?: DatabaseRef): Promise<Database> => {
    const other = named ? await execution.store.business.open(named) : database;
    if (!fenced.has(other)) await fenceDisplaced(execution, other);
    fenced.add(other);
    return other;
  };
  return { database, target, connect, ...repositoryScope(execution.store) };
}
