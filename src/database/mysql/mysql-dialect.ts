import { sql } from "../../domain/sql.ts";
import type { Dialect } from "../dialect.ts";
import { mysqlSchema } from "./mysql-schema.ts";

export const mysqlDialect: Dialect = {
  name: "mysql",
  schema: mysqlSchema,
  insertIgnore: (into) => sql`insert ignore ${into}`,
  deleteLimited: (_table, from) => sql`delete ${from}`,
  hasLooseIndexScan: true,
  prefersPrimaryKeyOrder: false,
  indexesTextByExpression: false,
  isEmbedded: false,
  hasReturning: false,
  hasTransactionalDdl: false,
  forUpdate: sql`for update`,
  textOf: ({ backticked }) => backticked.join(""),

  // There is no DO NOTHING, so a column of the key is set to itself.
  onConflict(key, updated) {
    const assignments = updated.map((name) => sql`${name} = values(${name})`);
    return sql`on duplicate key update ${updated.length > 0 ? sql.join(assignments) : sql`${key[0]} = ${key[0]}`}`;
  },
};
