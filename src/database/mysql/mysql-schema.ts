import { sql, type Sql } from "../../domain/sql.ts";
import { DatabaseError } from "../../errors/errors.ts";
import type { SchemaDialect } from "../schema-dialect.ts";

/** The comment by which a migration that was interrupted knows its own tables from another program's. */
const OUR_MARK = "Batchwright";

const databaseOf = (schema: string | undefined): Sql => (schema === undefined ? sql`database()` : sql`${schema}`);

export const mysqlSchema: SchemaDialect = {
  bigint: "BIGINT",
  time: "DATETIME(6)",
  text: "LONGTEXT",
  // An InnoDB key holds 3072 bytes.
  keyText: "VARCHAR(760)",
  flag: "CHAR(1)",
  varchar: (length) => `VARCHAR(${length})`,
  textPrefix: (column, length) => `${column}(${length})`,
  generatedKey: () => "BIGINT PRIMARY KEY AUTO_INCREMENT",
  usesSequences: false,
  ignoresInlineReferences: true,
  // Names compare byte by byte, trailing spaces too. MariaDB reads the first collation, and MySQL the second.
  tableOptions:
    ` ENGINE = InnoDB ROW_FORMAT = DYNAMIC COMMENT = '${OUR_MARK}'` +
    " CHARACTER SET utf8mb4 COLLATE /*M! utf8mb4_nopad_bin */ /*!80017 utf8mb4_0900_bin */",
  randomId: "replace(uuid(), '-', '')",
  locate: (schema, table) => sql`
    select ${schema ?? null} as "schema", count(*) as found from information_schema.tables
    where table_schema = ${databaseOf(schema)} and table_name = ${table}`,
  async lock(tx, schema) {
    const [lock] = await tx.query(
      sql`select get_lock(concat('batchwright ', crc32(${databaseOf(schema)})), 30) as held`,
    );
    if (lock?.held !== 1) throw new DatabaseError("conflict", undefined, "Another process is creating the tables.");
  },
  madeBefore: (schema) => sql`
    select table_name as name from information_schema.tables
    where table_schema = ${databaseOf(schema)} and table_comment = ${OUR_MARK}
    union all select index_name from information_schema.statistics where table_schema = ${databaseOf(schema)}`,
};
