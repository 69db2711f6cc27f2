import type { DialectName } from "../../domain/transaction.ts";
import { qualify, type Namespace } from "./tables.ts";

/** The words in which migrations are written, in one database's SQL. */
export interface Ddl {
  readonly bigint: string;
  readonly time: string;
  readonly text: string;
  /** For text of any length that is part of a key. */
  readonly keyText: string;
  readonly flag: string;
  readonly varchar: (length: number) => string;
  /** Stands in an index for a `text` column, of which a server can index only the start. */
  readonly textStart: (column: string) => string;
  readonly name: (table: string) => string;
  /** The type of a table's generated key. */
  readonly id: (table: string) => string;
  /** What must be created before a table with a generated key. */
  readonly sequence: (table: string) => string[];
  /** The column that refers to another table's generated key, and has its name. */
  readonly refers: (table: string, role?: "PRIMARY KEY") => string;
  readonly table: (table: string, ...columns: string[]) => string;
  readonly index: (table: string, by: string, columns: string) => string;
  /** Creates the table that holds the version, at 1, beside a random id. */
  readonly versionTable: (table: string) => string[];
}

/** The comment by which, on MySQL, a migration that was cut short knows its own tables from another program's. */
export const OUR_MARK = "Batchwright";

/** Names compare byte by byte, trailing spaces too. Each server reads its own one of the two collations. */
const MYSQL_TABLE =
  ` ENGINE = InnoDB ROW_FORMAT = DYNAMIC COMMENT = '${OUR_MARK}'` +
  " CHARACTER SET utf8mb4 COLLATE /*M! utf8mb4_nopad_bin */ /*!80017 utf8mb4_0900_bin */";

const TYPES = {
  sqlite: { bigint: "INTEGER", time: "TEXT", text: "TEXT", keyText: "TEXT", flag: "TEXT" },
  postgres: { bigint: "BIGINT", time: "TIMESTAMP", text: "TEXT", keyText: "TEXT", flag: "CHAR(1)" },
  // An InnoDB key holds 3072 bytes.
  mysql: { bigint: "BIGINT", time: "DATETIME(6)", text: "LONGTEXT", keyText: "VARCHAR(760)", flag: "CHAR(1)" },
};

/** How many characters of a long text an index holds. */
export const INDEXED_LENGTH = 200;

const TABLE_OPTIONS = { sqlite: " STRICT", postgres: "", mysql: MYSQL_TABLE };

const RANDOM_ID = {
  sqlite: "lower(hex(randomblob(16)))",
  postgres: "replace(gen_random_uuid()::text, '-', '')",
  mysql: "replace(uuid(), '-', '')",
};

export function ddl(dialect: DialectName, namespace: Namespace): Ddl {
  const { bigint } = TYPES[dialect];
  const name = (table: string): string =>
    qualify(namespace, table)[dialect === "mysql" ? "backticked" : "texts"].join("");
  const varchar = (length: number): string => (dialect === "sqlite" ? "TEXT" : `VARCHAR(${length})`);
  const textStart = (column: string): string =>
    ({ sqlite: column, postgres: `left(${column}, ${INDEXED_LENGTH})`, mysql: `${column}(${INDEXED_LENGTH})` })[
      dialect
    ];
  const id = (table: string): string =>
    ({
      sqlite: "INTEGER PRIMARY KEY AUTOINCREMENT",
      postgres: `BIGINT PRIMARY KEY DEFAULT nextval('${name(`${table}_SEQ`)}')`,
      mysql: "BIGINT PRIMARY KEY AUTO_INCREMENT",
    })[dialect];
  const sequence = (table: string): string[] =>
    dialect === "postgres" ? [`CREATE SEQUENCE ${name(`${table}_SEQ`)}`] : [];
  const refers = (table: string, role?: string): string => {
    const key = `${table}_ID`;
    // MySQL takes REFERENCES in a column's definition, and ignores it.
    const constraint = dialect === "mysql" ? `, FOREIGN KEY (${key})` : "";
    return `${key} ${bigint} NOT NULL${role ? ` ${role}` : ""}${constraint} REFERENCES ${name(table)} (${key})`;
  };
  const table = (table: string, ...columns: string[]): string =>
    `CREATE TABLE ${name(table)} (\n  ${columns.join(",\n  ")}\n)${TABLE_OPTIONS[dialect]}`;
  const index = (table: string, by: string, columns: string): string =>
    `CREATE INDEX ${namespace.prefix}${table}_BY_${by} ON ${name(table)} (${columns})`;
  const versionTable = (its: string): string[] => [
    table(its, `VERSION ${bigint} NOT NULL`, `REPOSITORY_ID ${varchar(32)} NOT NULL`),
    `INSERT INTO ${name(its)} (VERSION, REPOSITORY_ID) VALUES (1, ${RANDOM_ID[dialect]})`,
  ];
  return { ...TYPES[dialect], varchar, textStart, name, id, sequence, refers, table, index, versionTable };
}
