import { sql } from "../../domain/sql.ts";
import type { Dialect } from "../dialect.ts";
import { standardSql } from "../standard-sql.ts";

export const sqliteDialect: Dialect = {
  ...standardSql,
  name: "sqlite",
  isEmbedded: true,
  forUpdate: sql``,
};
