import type { Database } from "../database/database.ts";
import type { StepScope } from "../domain/scope.ts";
import type { DatabaseReader, DatabaseRef } from "../domain/transaction.ts";
import type { Ownership } from "../repository/launches/ownership.ts";
import { repositoryScope } from "../repository/history/reject-reader.ts";
import { fenceDisplaced } from "../repository/checkpoints/target-checkpoint.ts";

/** The part of a scope through which user code reaches databases. */
export type Databases = Pick<StepScope, "database" | "target" | "connect">;

export function databaseScope(
  execution: Pick<Ownership, "store" | "executionId">,
  database: Database,
  target = database,
): Databases {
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

/** The same databases, whose queries first wait for the `commits` under way, and so see all that earlier chunks wrote. */
export function waitingFor(commits: () => Promise<void>, { database, target, connect }: Databases): Databases {
  const readers = new Map<DatabaseReader, DatabaseReader>();
  const waiting = (real: DatabaseReader): DatabaseReader => {
    const reader = readers.get(real) ?? {
      dialect: real.dialect,
      sql: (template, ...values) => commits().then(() => real.sql(template, ...values)),
      cursor: (query) => commits().then(() => real.cursor(query)),
      table: (name) => real.table(name),
    };
    readers.set(real, reader);
    return reader;
  };
  return { database: waiting(database), target: waiting(target), connect: (named) => connect(named).then(waiting) };
}
