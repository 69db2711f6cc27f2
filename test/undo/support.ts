import { iterableReader, job, step, type Job, type JobOptions, type Steps, type UndoOptions } from "batchwright";
import { tableWriter, type TableWriterOptions } from "batchwright/sql";
import { testBatch } from "../support/batch.ts";
import type { Dialect } from "../support/databases.ts";

export function undoable(steps: Steps | JobOptions["steps"], options: Partial<JobOptions> = {}) {
  return job("posting", { undoable: "7d", ...options, steps });
}

/** A step that writes `items` to a table. It is named after what it does. */
export function writing(
  mode: NonNullable<TableWriterOptions["mode"]>,
  table: string,
  items: object[],
  options: TableWriterOptions = {},
) {
  return step(`${mode} ${table}`)
    .read(iterableReader(() => items))
    .write(tableWriter(table, { mode, ...options }));
}

/** A repository with a table `accounts`, whose rows 1 and 2 have 10 and 20 cents. */
export async function testUndo(dialect: Dialect) {
  const batch = await testBatch(dialect);
  await batch.query("create table accounts (id integer primary key, cents integer)");
  await batch.query("insert into accounts values (1, 10), (2, 20)");
  return {
    ...batch,
    accounts: async () =>
      (await batch.query("select * from accounts order by id")).map(({ id, cents }) => [id, cents].join(":")).join(" "),
    undo: async (of: Job, id: number, options?: UndoOptions) => (await batch.operator.undo(of, id, options)).completion,
  };
}
