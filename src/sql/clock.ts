import { sql, type Sql } from "../domain/sql.ts";
import type { Column, DialectName } from "../domain/transaction.ts";

/** The database's clock, `ago` milliseconds back, as `column` keeps a time. One without a zone is in UTC. */
export function clock(dialect: DialectName, column: Column, ago = 0): Sql {
  const seconds = sql.raw((ago / 1000).toFixed(3));
  if (dialect === "sqlite") return sql`strftime('%Y-%m-%d %H:%M:%f', 'now', '-${seconds} seconds')`;
  if (dialect === "mysql") return sql`(utc_timestamp(6) - interval ${seconds} second)`;
  const instant = sql`(clock_timestamp() - interval '${seconds} seconds')`;
  return column.type === "timestamp with time zone" ? instant : sql`(${instant} at time zone 'UTC')`;
}

/** A time column in a form that can be compared with {@link clock}. SQLite's may be text in any of several layouts. */
export function timeIn(dialect: DialectName, column: Column, later = 0): Sql {
  const [name, seconds] = [sql.id(column.name), sql.raw(String(later / 1000))];
  if (dialect === "sqlite") return sql`strftime('%Y-%m-%d %H:%M:%f', ${name}, '+${seconds} seconds')`;
  if (later === 0) return name;
  return dialect === "mysql"
    ? sql`(${name} + interval ${seconds} second)`
    : sql`(${name} + interval '${seconds} seconds')`;
}
