import { itemToJson } from "../../domain/reject.ts";
import { sql, type Row, type Sql } from "../../domain/sql.ts";
import type { Store } from "../job-repository.ts";
import type { Expired } from "./expired.ts";
import type { Tables } from "../schema/tables.ts";

/** Some instances that have ended for good, with all their executions. */
export interface Owners {
  readonly instanceIds: readonly number[];
  readonly executionIds: readonly number[];
}

export type Owner = "instance" | "execution" | "step";

/**
 * What each table's rows belong to, in the order in which they are deleted. These tables may hold
 * any number of rows for one instance, and are emptied a part at a time.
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

/** The tables that a purge leaves alone, and why. Its type makes whoever adds a table decide how that is purged. */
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

export function ownersOf(instances: readonly Expired[]): Owners {
  return {
    instanceIds: instances.map(({ id }) => id),
    executionIds: instances.flatMap(({ executionIds }) => executionIds),
  };
}

const ROWS_AT_A_TIME = 1000;

/** Every row of some instances, as JSON Lines, a page at a time. */
export async function* exportHistory({ database, tables }: Store, owners: Owners): AsyncGenerator<string> {
  const { bulky, last } = historyOf(tables, owners);
  // What a row refers to comes before it.
  for (const { table, where } of [...bulky, ...last].reverse()) {
    const name = table.texts.join("").split(".").at(-1);
    const cursor = await database.cursor(sql`select * from ${table} where ${where}`);
    try {
      for (let rows; (rows = await cursor.fetch(ROWS_AT_A_TIME)).length > 0;) {
        yield rows.map((row) => `${itemToJson({ table: name, row: inLowerCase(row) })}\n`).join("");
      }
    } finally {
      await cursor.close();
    }
  }
}

/** Databases differ in the letter case of the names that they give back. */
function inLowerCase(row: Row): Row {
  const lower: Row = {};
  for (const column in row) lower[column.toLowerCase()] = row[column];
  return lower;
}
