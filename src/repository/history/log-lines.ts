import { sql } from "../../domain/sql.ts";
import type { Store } from "../job-repository.ts";
import { insertNew } from "../rows.ts";
import { writeAside } from "./side-write.ts";

export const STORED_LEVELS = ["info", "warn", "error"] as const;

/** Of each level, so that chatter cannot push a warning out. */
export const SHOWN_LINES = 1000;
/** One more than are shown tells whether there were more. */
export const KEPT_LINES = SHOWN_LINES + 1;

export interface LogLine {
  /** Unique among all writers. A stored line's sorts by its time, and then in its writer's order. */
  readonly key: string;
  readonly time: number;
  readonly level: (typeof STORED_LEVELS)[number];
  readonly step: string | null;
  readonly message: string;
}

const KEY = ["job_execution_id", "log_level", "line_key"];
/** Each number of rows is another statement, which would crowd the job's own out of a connection's cache. */
const ROWS_PER_INSERT = 20;

/** Adds lines of one level each, and deletes those that they push out. Storing the same line again changes nothing. */
export function storeLogLines(
  store: Store,
  executionId: number,
  byLevel: readonly (readonly LogLine[])[],
): Promise<void> {
  const { logLine } = store.tables;
  const statements = byLevel.flatMap((lines) => {
    const rows = lines.map(({ key, time, level, step, message }) => ({
      job_execution_id: executionId,
      log_level: level,
      line_key: key,
      time_ms: time,
      step_name: step,
      message,
    }));
    const own = sql`job_execution_id = ${executionId} and log_level = ${lines[0]?.level}`;
    const inserts = Array.from({ length: Math.ceil(rows.length / ROWS_PER_INSERT) }, (_, index) =>
      insertNew(store, logLine, KEY, rows.slice(index * ROWS_PER_INSERT, (index + 1) * ROWS_PER_INSERT)),
    );
    return [
      ...inserts,
      // MySQL reads the table that it deletes from only through a derived table.
      sql`
        delete from ${logLine} where ${own} and line_key <= (select line_key from (
          select line_key from ${logLine} where ${own} order by line_key desc limit 1 offset ${sql.raw(String(KEPT_LINES))}) pushed_out)`,
    ];
  });
  return writeAside(store, statements);
}

/** The newest lines of one level, newest first. */
export function loadLogLines(
  { database, tables }: Store,
  executionId: number,
  level: LogLine["level"],
): Promise<LogLine[]> {
  return database.query<LogLine>(sql`
    select line_key as "key", time_ms as "time", log_level as "level", step_name as step, message as message
    from ${tables.logLine} where job_execution_id = ${executionId} and log_level = ${level}
    order by line_key desc limit ${KEPT_LINES}`);
}
