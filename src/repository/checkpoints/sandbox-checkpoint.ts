import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { Database } from "../../database/database.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Ownership } from "../launches/ownership.ts";
import { addToTally, insertReject, repositoryCheckpointStore, type CheckpointStore } from "./checkpoint-store.ts";

/**
 * For a step that works in a sandbox, which has none of our tables. Its checkpoint commits in the repository just after
 * its work. A crash between the two needs no care, since it ends both.
 */
export function sandboxCheckpointStore(
  ownership: Ownership,
  stepExecutionId: number,
  sandbox: Database,
): CheckpointStore {
  const own = repositoryCheckpointStore(ownership, stepExecutionId);
  const { database, tables } = own;
  /** What is to be stored if a transaction commits. */
  const pending = new WeakMap<DatabaseTransaction, { rejects: Sql[]; tally?: { key: string; count: number } }>();
  const pendingIn = (tx: DatabaseTransaction): NonNullable<ReturnType<typeof pending.get>> =>
    pending.get(tx) ?? pending.set(tx, { rejects: [] }).get(tx)!;
  const { instanceId } = ownership;
  return {
    ...own,
    database: sandbox,
    ownTables: own,

    reject(tx, _seq, values) {
      pendingIn(tx).rejects.push(insertReject(ownership, values));
      // It takes along the rollback to a savepoint that may be queued, as the insert of a reject would.
      if (tx.isUsed) tx.defer(sql`select 1`);
    },

    async tally(tx, key, count) {
      const { count: earlier = 0 } = pendingIn(tx).tally ?? {};
      pendingIn(tx).tally = { key, count: earlier + count };
      return (
        earlier + count + (await database.transaction((each) => addToTally(each, tables.tally, { key, instanceId }, 0)))
      );
    },

    async commit(tx, last, next, counts) {
      await tx.commit();
      const { rejects, tally } = pendingIn(tx);
      const record = database.begin({});
      try {
        for (const reject of rejects) record.defer(reject);
        if (tally) await addToTally(record, tables.tally, { key: tally.key, instanceId }, tally.count);
        return await own.commit(record, last, next, counts);
      } finally {
        await record.rollback();
      }
    },
  };
}
