import { sql } from "../../domain/sql.ts";
import type { Dialect } from "../dialect.ts";
import { standardSql } from "../standard-sql.ts";
import { postgresSchema } from "./postgres-schema.ts";

export const postgresDialect: Dialect = {
  ...standardSql,
  name: "postgres",
  schema: postgresSchema,
  insertIgnore: (into) => sql`insert ${into} on conflict do nothing`,
  deleteLimited: (table, from) => sql`delete from ${table} where ctid = any(array(select ctid ${from}))`,
  hasLooseIndexScan: false,
  prefersPrimaryKeyOrder: true,
  indexesTextByExpression: true,
  isEmbedded: false,
  forUpdate: sql`for update`,
};
