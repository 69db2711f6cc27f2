import type { DialectName } from "../domain/transaction.ts";
import { qualify, type Namespace } from "./tables.ts";

type Migration = (dialect: DialectName, namespace: Namespace) => string[];

/**
 * The statements that take the schema from version n to n + 1. A released migration never changes: add another.
 * Each ends by recording its version, which also stands for the format of what is stored in the tables.
 */
export const MIGRATIONS: readonly Migration[] = [firstVersion];

function firstVersion(dialect: DialectName, namespace: Namespace): string[] {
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
  const outcome = [`EXIT_CODE ${varchar(2500)}`, `EXIT_MESSAGE ${varchar(2500)}`, `LAST_UPDATED ${time}`];
  const life = [`CREATE_TIME ${time} NOT NULL`, `START_TIME ${time}`, `END_TIME ${time}`, `STATUS ${varchar(10)}`];
  const context = [`SHORT_CONTEXT ${varchar(2500)} NOT NULL`, "SERIALIZED_CONTEXT TEXT"];
  const counts = ["COMMIT", "READ", "FILTER", "WRITE", "READ_SKIP", "WRITE_SKIP", "PROCESS_SKIP", "ROLLBACK"];
  const sequences = isSqlite ? [] : ["JOB_INSTANCE", "JOB_EXECUTION", "STEP_EXECUTION", "FAILURE", "REJECT"];
  const randomId = isSqlite ? "lower(hex(randomblob(16)))" : "replace(gen_random_uuid()::text, '-', '')";

  return [
    ...sequences.map((sequence) => `CREATE SEQUENCE ${name(`${sequence}_SEQ`)}`),

    // Spring Batch's six tables, column for column.
    table(
      "JOB_INSTANCE",
      `JOB_INSTANCE_ID ${id("JOB_INSTANCE")}`,
      `VERSION ${bigint}`,
      `JOB_NAME ${varchar(100)} NOT NULL`,
      `JOB_KEY ${varchar(32)} NOT NULL`,
      "UNIQUE (JOB_NAME, JOB_KEY)",
    ),
    table(
      "JOB_EXECUTION",
      `JOB_EXECUTION_ID ${id("JOB_EXECUTION")}`,
      `VERSION ${bigint}`,
      `JOB_INSTANCE_ID ${refers("JOB_INSTANCE")}`,
      ...life,
      ...outcome,
    ),
    table(
      "JOB_EXECUTION_PARAMS",
      `JOB_EXECUTION_ID ${refers("JOB_EXECUTION")}`,
      `PARAMETER_NAME ${varchar(100)} NOT NULL`,
      `PARAMETER_TYPE ${varchar(100)} NOT NULL`,
      "PARAMETER_VALUE TEXT",
      `IDENTIFYING ${isSqlite ? "TEXT" : "CHAR(1)"} NOT NULL`,
    ),
    table("JOB_EXECUTION_CONTEXT", `JOB_EXECUTION_ID ${refers("JOB_EXECUTION")} PRIMARY KEY`, ...context),
    table(
      "STEP_EXECUTION",
      `STEP_EXECUTION_ID ${id("STEP_EXECUTION")}`,
      `VERSION ${bigint} NOT NULL`,
      `STEP_NAME ${varchar(100)} NOT NULL`,
      `JOB_EXECUTION_ID ${refers("JOB_EXECUTION")}`,
      ...life,
      ...counts.map((count) => `${count}_COUNT ${bigint} DEFAULT 0`),
      ...outcome,
    ),
    table("STEP_EXECUTION_CONTEXT", `STEP_EXECUTION_ID ${refers("STEP_EXECUTION")} PRIMARY KEY`, ...context),

    // Our own. Those that a chunk writes have no foreign keys, whose checks would lock rows that others update.
    table(
      "JOB_LAUNCH",
      `JOB_EXECUTION_ID ${refers("JOB_EXECUTION")} PRIMARY KEY`,
      `GIVEN_KEY ${varchar(32)} NOT NULL`,
      "MODULE TEXT",
      "DIRECTORY TEXT NOT NULL",
    ),
    table(
      "LEASE",
      `JOB_INSTANCE_ID ${bigint} PRIMARY KEY`,
      `JOB_EXECUTION_ID ${bigint} NOT NULL`,
      `TOKEN ${varchar(32)} NOT NULL`,
      "HOST TEXT NOT NULL",
      `PID ${bigint} NOT NULL`,
      "PID_SCOPE TEXT NOT NULL",
      "PID_START TEXT NOT NULL",
      `DURATION_MS ${bigint} NOT NULL`,
      `BEAT ${bigint} NOT NULL`,
      `RENEWED_TIME ${time} NOT NULL`,
    ),
    table(
      "CHECKPOINT",
      `CHECKPOINT_KEY ${varchar(32)} NOT NULL PRIMARY KEY`,
      `JOB_INSTANCE_ID ${bigint} NOT NULL`,
      `STEP_NAME ${varchar(100)} NOT NULL`,
      `VISIT ${bigint} NOT NULL`,
      `EPOCH ${bigint} NOT NULL`,
      `SEQ ${bigint} NOT NULL`,
      `PHASE ${varchar(10)} NOT NULL`,
      `SKIP_COUNT ${bigint} NOT NULL`,
      "KIND TEXT NOT NULL",
      "STATE TEXT",
      "STEP_CONTEXT TEXT",
      "JOB_CONTEXT_CHANGES TEXT",
    ),
    table(
      "FLOW_TRAIL",
      `JOB_INSTANCE_ID ${bigint} NOT NULL`,
      "PLACE TEXT NOT NULL",
      `STATUS ${varchar(10)} NOT NULL`,
      `EXIT_CODE ${varchar(100)} NOT NULL`,
      "PRIMARY KEY (JOB_INSTANCE_ID, PLACE)",
    ),
    table(
      "FAILURE",
      `FAILURE_ID ${id("FAILURE")}`,
      `JOB_EXECUTION_ID ${refers("JOB_EXECUTION")}`,
      `STEP_EXECUTION_ID ${bigint}`,
      "DETAIL TEXT NOT NULL",
    ),
    table(
      "REJECT",
      `REJECT_ID ${id("REJECT")}`,
      `JOB_INSTANCE_ID ${bigint} NOT NULL`,
      `STEP_EXECUTION_ID ${bigint} NOT NULL`,
      `STEP_NAME ${varchar(100)} NOT NULL`,
      `PHASE ${varchar(10)} NOT NULL`,
      "ERROR TEXT NOT NULL",
      "SOURCE TEXT",
      `LINE ${bigint}`,
      "RAW TEXT",
      "ITEM TEXT",
      "HEADER TEXT",
      "ENCODING TEXT",
    ),
    table("SCHEMA", `VERSION ${bigint} NOT NULL`, `REPOSITORY_ID ${varchar(32)} NOT NULL`),

    index("JOB_INSTANCE", "NAME", "JOB_NAME, JOB_INSTANCE_ID"),
    index("JOB_EXECUTION", "INSTANCE", "JOB_INSTANCE_ID, JOB_EXECUTION_ID"),
    index("JOB_EXECUTION", "STATUS", "STATUS, JOB_EXECUTION_ID"),
    index("JOB_EXECUTION_PARAMS", "ID", "JOB_EXECUTION_ID"),
    index("STEP_EXECUTION", "EXECUTION", "JOB_EXECUTION_ID, STEP_NAME"),
    index("JOB_LAUNCH", "KEY", "GIVEN_KEY, JOB_EXECUTION_ID"),
    index("CHECKPOINT", "STEP", "JOB_INSTANCE_ID, STEP_NAME, VISIT"),
    index("FAILURE", "EXECUTION", "JOB_EXECUTION_ID"),
    index("REJECT", "INSTANCE", "JOB_INSTANCE_ID, REJECT_ID"),

    `INSERT INTO ${name("SCHEMA")} (VERSION, REPOSITORY_ID) VALUES (1, ${randomId})`,
  ];
}
