import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { dialectOf } from "../../database/dialect.ts";
import { sql } from "../../domain/sql.ts";
import type { Store } from "../job-repository.ts";
import type { Ownership } from "../launches/ownership.ts";
import type { Outcome } from "../launches/trail.ts";
import type { ExecutionState } from "./execution-state.ts";

// A decider, a split and a stop have no step execution. The trail has their outcomes, but it belongs to the instance,
// and a restart rewrites it. So each execution also keeps its own.

export interface FlowOutcome extends Outcome {
  readonly kind: "decider" | "split" | "stop";
  /** A stop has no name, and goes by its id in the drawing. Its status is COMPLETED if the flow went past it. */
  readonly name: string;
  /** Rises with each outcome of the execution. */
  readonly ordinal: number;
}

export interface StoredOutcome extends FlowOutcome {
  readonly executionId: number;
}

/** An outcome that a loop gives again takes the place of its row. */
export function recordOutcome({ store, executionId }: Ownership, tx: DatabaseTransaction, outcome: FlowOutcome): void {
  const { kind, name, status, code, ordinal } = outcome;
  const key = [sql`job_execution_id`, sql`node_kind`, sql`node_name`, sql`status`, sql`exit_code`];
  tx.defer(sql`
    insert into ${store.tables.flowOutcome} (${sql.join(key)}, ordinal)
    values (${sql.join([executionId, kind, name, status, code, ordinal])})
    ${dialectOf(store.database).onConflict(key, [sql`ordinal`])}`);
}

/** Those of all the instance's executions, oldest first. */
export function loadOutcomes(
  { database, tables }: Store,
  { instanceId }: Pick<ExecutionState, "instanceId">,
): Promise<StoredOutcome[]> {
  return database.query<StoredOutcome>(sql`
    select o.job_execution_id as "executionId", node_kind as kind, node_name as name, o.status as status,
      o.exit_code as code, ordinal as ordinal
    from ${tables.execution} e join ${tables.flowOutcome} o on o.job_execution_id = e.job_execution_id
    where e.job_instance_id = ${instanceId} order by o.job_execution_id + 0, ordinal`);
}
