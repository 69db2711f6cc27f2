import type { Dialect } from "../../database/dialect.ts";
import type { SchemaDialect } from "../../database/schema-dialect.ts";
import { qualify, type Namespace } from "./tables.ts";

/** The types and statements in which migrations are written, in one database's SQL. */
export interface Ddl extends SchemaDialect {
  readonly name: (table: string) => string;
  /** The type of a table's generated key. */
  readonly id: (table: string) => string;
  /** What must be created before a table with a generated key. */
  readonly sequence: (table: string) => string[];
  /** The column that refers to another table's generated key, and has its name. */
  readonly refers: (table: string, role?: "PRIMARY KEY") => string;
  readonly table: (table: string, ...columns: string[]) => string;
  readonly index: (table: string, by: string, columns: string) => string;
}

/** How many characters of a long text an index holds. */
export const INDEXED_LENGTH = 200;

export function ddlOf(dialect: Dialect, namespace: Namespace): Ddl {
  const { schema } = dialect;
  const name = (table: string): string => dialect.textOf(qualify(namespace, table));
  return {
    ...schema,
    name,
    id: (table) => schema.generatedKey(name(`${table}_SEQ`)),
    sequence: (table) => (schema.usesSequences ? [`CREATE SEQUENCE ${name(`${table}_SEQ`)}`] : []),
    refers(table, role) {
      const key = `${table}_ID`;
      const constraint = schema.ignoresInlineReferences ? `, FOREIGN KEY (${key})` : "";
      return `${key} ${schema.bigint} NOT NULL${role ? ` ${role}` : ""}${constraint} REFERENCES ${name(table)} (${key})`;
    },
    table: (table, ...columns) => `CREATE TABLE ${name(table)} (\n  ${columns.join(",\n  ")}\n)${schema.tableOptions}`,
    index: (table, by, columns) => `CREATE INDEX ${namespace.prefix}${table}_BY_${by} ON ${name(table)} (${columns})`,
  };
}
