import { createHash } from "node:crypto";
import { dialectOf } from "../../database/dialect.ts";
import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { FlowDrawing } from "../../domain/flow-drawing.ts";
import { sql } from "../../domain/sql.ts";
import type { Store } from "../job-repository.ts";

/** Files a new execution under its job's name, with its flow. A drawing is stored once, however many share it. */
export function recordFlow(
  { database, tables }: Store,
  tx: DatabaseTransaction,
  executionId: number,
  { jobName, flow }: { readonly jobName: string; readonly flow: FlowDrawing },
): void {
  const drawing = JSON.stringify(flow);
  const key = createHash("sha256").update(drawing).digest("hex").slice(0, 32);
  const into = sql`into ${tables.flow} (flow_key, drawing) values (${key}, ${drawing})`;
  tx.defer(dialectOf(database).insertIgnore(into));
  tx.defer(sql`
    insert into ${tables.executionFlow} (job_execution_id, job_name, flow_key)
    values (${executionId}, ${jobName}, ${key})`);
}

export async function loadFlow({ database, tables }: Store, executionId: number): Promise<FlowDrawing | undefined> {
  const [row] = await database.query<{ drawing: string }>(sql`
    select drawing as drawing from ${tables.executionFlow} e join ${tables.flow} f on f.flow_key = e.flow_key
    where job_execution_id = ${executionId}`);
  return row && (JSON.parse(row.drawing) as FlowDrawing);
}
