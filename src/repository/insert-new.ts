import { sql, type Sql } from "../domain/sql.ts";
import type { Store } from "./job-repository.ts";

/** Inserts those of `rows` whose keys are not there yet. Each row maps the same columns to its values. */
export function insertNew({ database }: Store, table: Sql, rows: readonly Readonly<Record<string, unknown>>[]): Sql {
  const columns = Object.keys(rows[0] ?? {});
  const values = rows.map((row) => sql`(${sql.join(Object.values(row))})`);
  const unlessThere =
    database.dialect === "mysql" ? `on duplicate key update ${columns[0]} = ${columns[0]}` : "on conflict do nothing";
  return sql`insert into ${table} (${sql.raw(columns.join(", "))}) values ${sql.join(values)} ${sql.raw(unlessThere)}`;
}
