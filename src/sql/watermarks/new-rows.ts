import type { Database } from "../../database/database.ts";
import { dialectOf } from "../../database/dialect.ts";
import type { StepScope } from "../../domain/scope.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { BatchError } from "../../errors/errors.ts";
import { repositoryOf } from "../../repository/history/reject-reader.ts";
import { storeOf } from "../../repository/job-repository.ts";
import { listPartitions } from "../../repository/partitions/partitions.ts";
import { conditionOf, isKeyedPart, renamedKey, withoutPartition } from "../partitions/part.ts";
import { invalidPlan, type PartitionOptions } from "../partitions/restriction.ts";
import type { KeyedRows } from "../reading/keyed-reading.ts";
import { tableSource, type KeyedSource } from "../reading/keyed-source.ts";
import { databaseName, snapshotName } from "../reading/source-binding.ts";
import type { ColumnChoice } from "../columns.ts";
import { instanceWindow } from "./instance-window.ts";
import { MarkedColumn, type Window } from "./marked-column.ts";
import type { Watermark } from "./watermark.ts";

interface Choice extends PartitionOptions {
  readonly table: string;
  readonly since: Watermark;
  readonly columns?: ColumnChoice | undefined;
}

/** Narrows a table's source to the rows that its watermark gives this instance. */
export async function newRows(
  all: KeyedSource,
  { key, sql: where = sql`1 = 1` }: KeyedRows,
  choice: Choice,
  scope: StepScope,
  isResumed: boolean,
): Promise<KeyedSource> {
  const { table, since, partition: part } = choice;
  // A reader's scope connects to nothing else.
  const database = all.database as Database;
  const marked = await MarkedColumn.of(database, table, since.column, all.identifying);
  const filter = sql`(${withoutPartition(where) ?? where}\n)`;
  if (marked.column.nullable && (await marked.has(sql`${filter} and ${sql.id(marked.column.name)} is null`))) {
    throw new BatchError(
      "WATERMARK_UNSAFE",
      `"${marked.column.name}" is null in some rows of ${table}, which a watermark would never read. ` +
        "Give them a value, or leave them out with `where`.",
    );
  }
  const rows = snapshotName({ table: databaseName(database, scope), sql: filter });
  const check = (chosen: Window): Promise<void> =>
    refuseUncovered(marked, sql`${filter} and ${marked.within(chosen)}`, choice, scope);
  const window = marked.within(await instanceWindow({ marked, since, table, rows, isResumed, scope, check }));
  // The plan is older than the window, so rows beyond the highest key that it saw may belong to this instance.
  const partition = part && part.strategy === "sql range" ? { ...part, highest: undefined } : part;
  const source = await tableSource(database, table, key, {
    ...choice,
    partition,
    where: sql`(${where}\n) and ${window}`,
  });
  return { ...source, undivided: all.undivided };
}

/** Since the plan was made, a row may have come that no given range or list covers. The mark would move past it. */
async function refuseUncovered(marked: MarkedColumn, rows: Sql, choice: Choice, scope: StepScope): Promise<void> {
  const own = scope.step.partition?.values;
  if (!isKeyedPart(own) || own.strategy === "sql hash" || choice.partition === false) return;
  if (!choice.partition && own.source.identity !== marked.table.name) return;
  const planned = await listPartitions(storeOf(repositoryOf(scope)), scope.step.instanceId);
  const parts = planned.flatMap(({ step, values }) =>
    step === scope.step.parent && isKeyedPart(values) ? [values] : [],
  );
  const dialect = dialectOf(marked.database);
  const cases = parts.map(
    (part) => sql`when ${conditionOf(dialect, part, renamedKey(part, choice.partitionKey))} then 1`,
  );
  if (!(await marked.has(sql`${rows} and case ${sql.join(cases, " ")} else 0 end = 0`))) return;
  throw invalidPlan(`No partition covers some new rows of ${choice.table}. Run a new instance, with a plan that does.`);
}
