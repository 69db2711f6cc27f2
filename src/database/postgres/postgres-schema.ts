import { sql } from "../../domain/sql.ts";
import type { SchemaDialect } from "../schema-dialect.ts";

export const postgresSchema: SchemaDialect = {
  bigint: "BIGINT",
  time: "TIMESTAMP",
  text: "TEXT",
  keyText: "TEXT",
  flag: "CHAR(1)",
  varchar: (length) => `VARCHAR(${length})`,
  textPrefix: (column, length) => `left(${column}, ${length})`,
  generatedKey: (sequence) => `BIGINT PRIMARY KEY DEFAULT nextval('${sequence}')`,
  usesSequences: true,
  ignoresInlineReferences: false,
  tableOptions: "",
  randomId: "replace(gen_random_uuid()::text, '-', '')",
  // This reads the catalogue as a table. The cached look-ups could miss what was created while we waited for the lock.
  locate: (schema, table) => sql`
    select path.name as schema, c.oid is not null as found
    from unnest(${schema === undefined ? sql`current_schemas(false)` : sql`array[${schema}::name]`})
      with ordinality as path (name, rank)
    left join pg_namespace n on n.nspname = path.name
    left join pg_class c on c.relnamespace = n.oid and c.relname = ${table.toLowerCase()}
    order by found desc, path.rank limit 1`,
  lock: (tx) => tx.query(sql`select pg_advisory_xact_lock(hashtext('batchwright'))`),
};
