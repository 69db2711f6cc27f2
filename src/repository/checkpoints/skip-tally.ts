import { dialectOf } from "../../database/dialect.ts";
import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { sql, type Sql } from "../../domain/sql.ts";

/**
 * Adds to the count of skips that a step's partitions share, and resolves to the new count. The row stays locked until
 * `tx` ends, so the limit is exact. A chunk without skips never touches it.
 */
export async function addToTally(
  tx: DatabaseTransaction,
  table: Sql,
  { key, instanceId }: { readonly key: string; readonly instanceId: number },
  count: number,
): Promise<number> {
  tx.defer(sql`
    insert into ${table} (tally_key, job_instance_id, skip_count)
    values (${key}, ${instanceId}, 0) ${dialectOf(tx.driver).onConflict([sql`tally_key`], [])}`);
  tx.defer(sql`update ${table} set skip_count = skip_count + ${count} where tally_key = ${key}`);
  const [tally] = await tx.query(sql`select skip_count as skips from ${table} where tally_key = ${key}`);
  return Number(tally?.skips);
}
