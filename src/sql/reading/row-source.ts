import { hash } from "node:crypto";
import { JobDefinitionError } from "../../errors/errors.ts";
import { sql, Sql } from "../../domain/sql.ts";
import type { DatabaseReader, Table } from "../../domain/transaction.ts";

/** The rows of a table, view or query, in no order. */
export interface RowSource {
  readonly database: DatabaseReader;
  /** What to call it in messages. */
  readonly name: string;
  /** The same for the same table or query, in any process and under any filter. */
  readonly identity: string;
  /** What follows FROM. It ends in a WHERE clause, to which conditions can be added with AND. */
  readonly from: Sql;
  readonly table?: Table;
}

export async function tableRows(
  database: DatabaseReader,
  name: string,
  where?: Sql,
): Promise<RowSource & { readonly table: Table }> {
  const filter = filterOf(where);
  const table = await database.table(name);
  return { database, name, identity: table.name, from: sql`${sql.raw(table.name)} ${filter}`, table };
}

export function queryRows(database: DatabaseReader, query: Sql, where?: Sql): RowSource {
  const identity = hash("sha256", query.texts.join("?"), "base64").slice(0, 16);
  return {
    database,
    name: "the query",
    identity,
    from: sql`(${withoutSemicolon(query)}\n) as source ${filterOf(where)}`,
  };
}

export function filterOf(where: Sql = sql`1 = 1`): Sql {
  if (!(where instanceof Sql)) throw new JobDefinitionError("`where` takes SQL, as in sql`status = ${status}`.");
  return sql`where (${where}\n)`;
}

/** The query goes inside another statement, and one that is pasted from a console ends in a semicolon. */
export function withoutSemicolon({ texts, values, backticked }: Sql): Sql {
  const trim = (all: readonly string[]): string[] => all.with(-1, (all.at(-1) ?? "").replace(/;\s*$/, ""));
  return new Sql(trim(texts), values, trim(backticked));
}
