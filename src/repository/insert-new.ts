import { sql, type Sql } from "../domain/sql.ts";
import type { DialectName } from "../domain/transaction.ts";
import type { Store } from "./job-repository.ts";

/** Inserts those of `rows` whose keys are not there yet. Each row maps the same columns to its values. */
export function insertNew({ database }: Store, table: Sql, rows: readonly Readonly<Record<string, unknown>>[]): Sql {
  const columns = Object.keys(rows[0] ?? {});
  const values = rows.map((row) => sql`(${sql.join(Object.values(row))})`);
  const ending = unlessThere(database.dialect, columns[0] ?? "");
  return sql`insert into ${table} (${sql.raw(columns.join(", "))}) values ${sql.join(values)} ${ending}`;
}

/** Ends an INSERT so that it leaves a row with the same key as it is. MySQL needs some `column` to set to itself. */
export function unlessThere(dialect: DialectName, column: string): Sql {
  return sql.raw(dialect === "mysql" ? `on duplicate key update ${column} = ${column}` : "on conflict do nothing");
}
