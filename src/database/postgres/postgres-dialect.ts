import { sql } from "../../domain/sql.ts";
import type { Dialect } from "../dialect.ts";
import { standardSql } from "../standard-sql.ts";

export const postgresDialect: Dialect = {
  ...standardSql,
  name: "postgres",
  isEmbedded: false,
  forUpdate: sql`for update`,
};
