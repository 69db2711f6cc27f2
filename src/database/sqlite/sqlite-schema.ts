import { sql } from "../../domain/sql.ts";
import type { SchemaDialect } from "../schema-dialect.ts";

export const sqliteSchema: SchemaDialect = {
  bigint: "INTEGER",
  time: "TEXT",
  text: "TEXT",
  keyText: "TEXT",
  flag: "TEXT",
  varchar: () => "TEXT",
  textPrefix: (column) => column,
  generatedKey: () => "INTEGER PRIMARY KEY AUTOINCREMENT",
  usesSequences: false,
  ignoresInlineReferences: false,
  tableOptions: " STRICT",
  randomId: "lower(hex(randomblob(16)))",
  locate: (_schema, table) =>
    sql`select count(*) as found from sqlite_schema where lower(name) = ${table.toLowerCase()}`,
};
