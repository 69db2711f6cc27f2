import { sql } from "../../domain/sql.ts";
import type { Dialect } from "../dialect.ts";
import { standardSql } from "../standard-sql.ts";
import { sqliteSchema } from "./sqlite-schema.ts";

export const sqliteDialect: Dialect = {
  ...standardSql,
  name: "sqlite",
  schema: sqliteSchema,
  insertIgnore: (into) => sql`insert ${into} on conflict do nothing`,
  deleteLimited: (table, from) => sql`delete from ${table} where rowid in (select rowid ${from})`,
  hasLooseIndexScan: false,
  prefersPrimaryKeyOrder: false,
  indexesTextByExpression: false,
  isEmbedded: true,
  forUpdate: sql``,
};
