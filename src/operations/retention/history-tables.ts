import { sql, type Sql } from "../../domain/sql.ts";
import type { Tables } from "../../repository/schema/tables.ts";

/** Some instances that have ended for good, with all their executions. */
export interface Owners {
  readonly instanceIds: readonly number[];
  readonly executionIds: readonly number[];
}

export type Owner = "instance" | "execution" | "step";

/**
 * What each table's rows belong to, in the order in which they are deleted. Its type makes whoever adds a table say so
 * here. The tables up to `step` may hold any number of rows for one instance, and are emptied a part at a time.
 */
const BULKY = {
  reject: "instance",
  partition: "instance",
  tally: "instance",
  trail: "instance",
  checkpoint: "instance",
  sample: "execution",
  failure: "execution",
  stepContext: "step",
  step: "execution",
} as const satisfies Partial<Record<keyof Tables, Owner>>;

/** A launch reads these, so they go in one transaction. */
const LAST = {
  executionFlow: "execution",
  lock: "execution",
  recovery: "execution",
  jobContext: "execution",
  launch: "execution",
  params: "execution",
  execution: "execution",
  instance: "instance",
} as const satisfies Partial<Record<keyof Tables, Owner>>;

/** The tables that a purge leaves alone, and why that is right. */
export const UNPURGED: Readonly<Record<Exclude<keyof Tables, keyof typeof BULKY | keyof typeof LAST>, string>> = {
  schema: "It has one row.",
  lease: "A row ends with its execution.",
  worker: "Workers clear it.",
  queuedLaunch: "Workers clear it.",
  flow: "It has one row for each shape of a job.",
  schedule: "It has one row for each schedule.",
  purgedInstance: "It is what refuses a purged instance.",
  purgedJob: "It has one row for each job.",
  inbox: "Its readers clear it.",
  outbox: "A row ends when it has been published.",
  targetCheckpoint: "It is in a business database.",
  targetReject: "It is in a business database.",
};

/** The rows of one table that belong to some instances. */
export interface History {
  readonly table: Sql;
  readonly owner: Owner;
  readonly where: Sql;
}

export function historyOf(tables: Tables, owners: Owners): { bulky: History[]; last: History[] } {
  const ofExecutions = sql`job_execution_id in (${sql.join(owners.executionIds)})`;
  const conditions: Record<Owner, Sql> = {
    instance: sql`job_instance_id in (${sql.join(owners.instanceIds)})`,
    execution: ofExecutions,
    step: sql`step_execution_id in (select step_execution_id from ${tables.step} where ${ofExecutions})`,
  };
  const list = (group: Partial<Record<keyof Tables, Owner>>): History[] =>
    Object.entries(group).map(([name, owner]) => ({
      table: tables[name as keyof Tables],
      owner,
      where: conditions[owner],
    }));
  return { bulky: list(BULKY), last: list(LAST) };
}
