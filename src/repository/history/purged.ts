import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { JobExecution } from "../../domain/job-execution.ts";
import { sql } from "../../domain/sql.ts";
import type { Store } from "../job-repository.ts";

interface PurgedRow {
  readonly id: number;
  readonly instanceId: number;
  readonly status: "COMPLETED" | "ABANDONED";
  readonly ended: number;
}

/** The last execution of a purged instance, as far as that is still known. */
export async function findPurged(
  store: Store,
  jobName: string,
  key: string,
  source: Pick<DatabaseTransaction, "query"> = store.database,
): Promise<JobExecution | undefined> {
  const [row] = await source.query<PurgedRow>(sql`
    select job_execution_id as id, job_instance_id as "instanceId", status as status, end_ms as ended
    from ${store.tables.purgedInstance} where job_name = ${jobName} and job_key = ${key}`);
  if (!row) return undefined;
  const ended = new Date(row.ended);
  return {
    id: row.id,
    instance: { id: row.instanceId, jobName, key },
    status: row.status,
    exitStatus: { code: row.status, description: "Its history has been purged." },
    createTime: ended,
    startTime: null,
    endTime: ended,
    lastUpdated: ended,
    parameters: {},
    context: new Map(),
    failures: [],
    steps: [],
  };
}

/** The highest `run.id` among the job's purged instances, or 0. */
export async function lastPurgedRunId({ database, tables }: Store, jobName: string): Promise<number> {
  const [job] = await database.query<{ id: number }>(
    sql`select last_run_id as id from ${tables.purgedJob} where job_name = ${jobName}`,
  );
  return job?.id ?? 0;
}

/** For each job with purged instances, when the last of them completed, in milliseconds, or 0. */
export function lastPurgedSuccesses({ database, tables }: Store): Promise<{ name: string; success: number }[]> {
  return database.query(sql`select job_name as name, last_success_ms as success from ${tables.purgedJob}`);
}
