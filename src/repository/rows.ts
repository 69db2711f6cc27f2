import { dialectOf } from "../database/dialect.ts";
import type { DatabaseTransaction } from "../database/database-transaction.ts";
import { RUNNING_STATUSES } from "../domain/batch-status.ts";
import { decodeContext, maskContext, type ContextEntries } from "../domain/execution-context.ts";
import { storable, type Failure } from "../domain/failure.ts";
import { itemToJson } from "../domain/reject.ts";
import { sql, type Row, type Sql } from "../domain/sql.ts";
import type { StepCounts } from "../domain/step-execution.ts";
import { REFERENCE } from "../secrets/redact.ts";
import { conceal } from "../secrets/references.ts";
import type { Store } from "./job-repository.ts";

// SQLite names a result's columns in the letter case of their definition unless they are renamed, and PostgreSQL in
// lower case. So the repository's queries give each column a name with `as`.

/** The length of Spring Batch's EXIT_MESSAGE and SHORT_CONTEXT. */
export const SHORT_TEXT = 2500;

export const IS_RUNNING = sql.raw(`status in (${RUNNING_STATUSES.map((status) => `'${status}'`).join(", ")})`);

/** Times are stored in UTC, without a zone. */
export function toDate(timestamp: string): Date {
  return new Date(`${timestamp.replace(" ", "T")}Z`);
}

/** The milliseconds since a row was `renewed`, by the database's clock. */
export function ageOf({ now, renewed }: { readonly now: string; readonly renewed: string }): number {
  return toDate(now).getTime() - toDate(renewed).getTime();
}

/** The time in milliseconds by the database's clock, on which all hosts agree. */
export async function repositoryTime({ database }: Store): Promise<number> {
  const [row] = await database.query(sql`select ${database.driver.now} as now`);
  return toDate(String(row?.now)).getTime();
}

export const COUNT_COLUMNS = sql`
  read_count as "read", write_count as written, filter_count as filtered, read_skip_count as read_skips,
  process_skip_count as process_skips, write_skip_count as write_skips, commit_count as commits,
  rollback_count as rollbacks`;

export type CountsRow = Readonly<
  Record<Exclude<keyof StepCounts, "skipped"> | "read_skips" | "process_skips" | "write_skips", number>
>;

export function toCounts(row: CountsRow): StepCounts {
  const { read, written, filtered, commits, rollbacks } = row;
  const skipped = { read: row.read_skips, process: row.process_skips, write: row.write_skips };
  return { read, written, filtered, skipped, commits, rollbacks };
}

/** Sets a context table's columns. SERIALIZED_CONTEXT is what is read back; SHORT_CONTEXT is JSON for people. */
export function setContext(encoded: string): Sql {
  return sql`short_context = ${shortContext(encoded)}, serialized_context = ${conceal(encoded)}`;
}

export function shortContext(encoded: string): string {
  return storable(itemToJson(Object.fromEntries(maskContext(decodeContext(conceal(encoded))))), SHORT_TEXT);
}

/** Runs an INSERT of one row, and resolves to the `key` that the database gave it. */
export async function insertWithId(tx: DatabaseTransaction, insert: Sql, key: Sql): Promise<number> {
  const { hasReturning } = dialectOf(tx.driver);
  if (!hasReturning) tx.defer(insert);
  const [created] = await tx.query(
    hasReturning ? sql`${insert} returning ${key} as id` : sql`select last_insert_id() as id`,
  );
  return Number(created?.id);
}

/** Inserts those of `rows` whose `key` is not there yet. Each row maps the same columns to its values. */
export function insertNew(
  { database }: Pick<Store, "database">,
  table: Sql,
  key: readonly string[],
  rows: readonly Row[],
): Sql {
  const columns = sql.raw(Object.keys(rows[0] ?? {}).join(", "));
  const values = rows.map((row) => sql`(${sql.join(Object.values(row))})`);
  const orElse = dialectOf(database).onConflict(
    key.map((column) => sql.raw(column)),
    [],
  );
  return sql`insert into ${table} (${columns}) values ${sql.join(values)} ${orElse}`;
}

const ROWS_PER_STATEMENT = 500;

/** Few enough at a time for any database to bind their values in one statement. */
export function* batchesOf<T>(all: readonly T[]): Generator<readonly T[]> {
  for (let from = 0; from < all.length; from += ROWS_PER_STATEMENT) yield all.slice(from, from + ROWS_PER_STATEMENT);
}

/** One damaged row must not keep the others from being shown, so what cannot be decoded is shown as it is stored. */
export function readable<T>(stored: T, decode: () => T): T {
  try {
    return decode();
  } catch {
    return stored;
  }
}

export function toContext(text: string | null | undefined): ContextEntries {
  if (!text) return new Map();
  return readable<ContextEntries>(new Map([["(unreadable)", text]]), () =>
    maskContext(decodeContext(text.replace(REFERENCE, "***"))),
  );
}

export function decodeFailure({ detail }: { detail: string }): Failure {
  return readable<Failure>({ name: "Error", message: detail, causes: [] }, () => JSON.parse(detail) as Failure);
}

export function insertFailure({ tables }: Store, executionId: number, failure: Failure, stepId?: number | null): Sql {
  return sql`
    insert into ${tables.failure} (job_execution_id, step_execution_id, detail)
    values (${executionId}, ${stepId ?? null}, ${JSON.stringify(failure)})`;
}
