import { sql, type Sql } from "../domain/sql.ts";

/** The members of a dialect that PostgreSQL and SQLite spell alike. */
export const standardSql = {
  hasReturning: true,
  hasTransactionalDdl: true,
  indexesRowComparison: true,
  comparesInList: (): boolean => true,
  textOf: ({ texts }: Sql): string => texts.join(""),
  insertIgnore: (into: Sql): Sql => sql`insert ${into} on conflict do nothing`,
  onConflict(key: readonly Sql[], updated: readonly Sql[]): Sql {
    const assignments = updated.map((name) => sql`${name} = excluded.${name}`);
    const action = updated.length === 0 ? sql`nothing` : sql`update set ${sql.join(assignments)}`;
    return sql`on conflict (${sql.join(key)}) do ${action}`;
  },
};

/** Milliseconds as a literal number of seconds. */
export function seconds(milliseconds: number): Sql {
  return sql.raw((milliseconds / 1000).toFixed(3));
}
