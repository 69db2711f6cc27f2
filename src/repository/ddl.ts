import type { DialectName } from "../domain/transaction.ts";
import { qualify, type Namespace } from "./tables.ts";

/** The words in which migrations are written, in one database's SQL. */
export interface Ddl {
  readonly isSqlite: boolean;
  readonly bigint: string;
  readonly time: string;
  readonly varchar: (length: number) => string;
  readonly name: (table: string) => string;
  /** The type of a table's generated key, and that of a column which refers to it. */
  readonly id: (table: string) => string;
  readonly refers: (table: string) => string;
  readonly table: (table: string, ...columns: string[]) => string;
  readonly index: (table: string, by: string, columns: string) => string;
  /** Creates the table that holds the version, at 1, beside a random id. */
  readonly versionTable: (table: string) => string[];
}

export function ddl(dialect: DialectName, namespace: Namespace): Ddl {
  const isSqlite = dialect === "sqlite";
  const name = (table: string): string => qualify(namespace, table);
  const [bigint, time] = isSqlite ? ["INTEGER", "TEXT"] : ["BIGINT", "TIMESTAMP"];
  const varchar = (length: number): string => (isSqlite ? "TEXT" : `VARCHAR(${length})`);
  const id = (table: string): string =>
    isSqlite ? "INTEGER PRIMARY KEY AUTOINCREMENT" : `BIGINT PRIMARY KEY DEFAULT nextval('${name(`${table}_SEQ`)}')`;
  const refers = (table: string): string => `${bigint} NOT NULL REFERENCES ${name(table)}`;
  const table = (table: string, ...columns: string[]): string =>
    `CREATE TABLE ${name(table)} (\n  ${columns.join(",\n  ")}\n)${isSqlite ? " STRICT" : ""}`;
  const index = (table: string, by: string, columns: string): string =>
    `CREATE INDEX ${namespace.prefix}${table}_BY_${by} ON ${name(table)} (${columns})`;
  const randomId = isSqlite ? "lower(hex(randomblob(16)))" : "replace(gen_random_uuid()::text, '-', '')";
  const versionTable = (its: string): string[] => [
    table(its, `VERSION ${bigint} NOT NULL`, `REPOSITORY_ID ${varchar(32)} NOT NULL`),
    `INSERT INTO ${name(its)} (VERSION, REPOSITORY_ID) VALUES (1, ${randomId})`,
  ];
  return { isSqlite, bigint, time, varchar, name, id, refers, table, index, versionTable };
}
