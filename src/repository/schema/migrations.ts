import type { DialectName } from "../../domain/transaction.ts";
import { ddl, type Ddl } from "./ddl.ts";
import { historyTables } from "./history-tables.ts";
import { operationsTables } from "./operations-tables.ts";
import { scalingTables, tallyTable } from "./scaling-tables.ts";
import type { Namespace } from "./tables.ts";

/** Tables that are versioned together. */
export interface Schema {
  /** The table whose one row holds the version. */
  readonly versionTable: string;
  /**
   * The statements that take the tables from version n to n + 1. A released migration never changes: add another.
   * Each ends by recording its version, which also stands for the format of what is stored in the tables.
   */
  readonly migrations: readonly ((dialect: DialectName, namespace: Namespace) => string[])[];
}

export const REPOSITORY_SCHEMA: Schema = { versionTable: "SCHEMA", migrations: [firstVersion, secondVersion] };

/** What a business database needs, so that checkpoints and rejects can commit with the rows that a step writes there. */
export const TARGET_SCHEMA: Schema = {
  versionTable: "TARGET_SCHEMA",
  migrations: [firstTargetVersion, secondTargetVersion],
};

function firstVersion(dialect: DialectName, namespace: Namespace): string[] {
  const words = ddl(dialect, namespace);
  const { bigint, time, text, keyText, flag, varchar, id, sequence, refers, table, index, versionTable } = words;
  const outcome = [`EXIT_CODE ${varchar(2500)}`, `EXIT_MESSAGE ${varchar(2500)}`, `LAST_UPDATED ${time}`];
  const life = [`CREATE_TIME ${time} NOT NULL`, `START_TIME ${time}`, `END_TIME ${time}`, `STATUS ${varchar(10)}`];
  const context = [`SHORT_CONTEXT ${varchar(2500)} NOT NULL`, `SERIALIZED_CONTEXT ${text}`];
  const counts = ["COMMIT", "READ", "FILTER", "WRITE", "READ_SKIP", "WRITE_SKIP", "PROCESS_SKIP", "ROLLBACK"];
  const sequences = ["JOB_INSTANCE", "JOB_EXECUTION", "STEP_EXECUTION", "FAILURE", "REJECT"];

  return [
    ...sequences.flatMap(sequence),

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
      refers("JOB_INSTANCE"),
      ...life,
      ...outcome,
    ),
    table(
      "JOB_EXECUTION_PARAMS",
      refers("JOB_EXECUTION"),
      `PARAMETER_NAME ${varchar(100)} NOT NULL`,
      `PARAMETER_TYPE ${varchar(100)} NOT NULL`,
      `PARAMETER_VALUE ${text}`,
      `IDENTIFYING ${flag} NOT NULL`,
    ),
    table("JOB_EXECUTION_CONTEXT", refers("JOB_EXECUTION", "PRIMARY KEY"), ...context),
    table(
      "STEP_EXECUTION",
      `STEP_EXECUTION_ID ${id("STEP_EXECUTION")}`,
      `VERSION ${bigint} NOT NULL`,
      `STEP_NAME ${varchar(100)} NOT NULL`,
      refers("JOB_EXECUTION"),
      ...life,
      ...counts.map((count) => `${count}_COUNT ${bigint} DEFAULT 0`),
      ...outcome,
    ),
    table("STEP_EXECUTION_CONTEXT", refers("STEP_EXECUTION", "PRIMARY KEY"), ...context),

    // Our own. Those that a chunk writes have no foreign keys, whose checks would lock rows that others update.
    table(
      "JOB_LAUNCH",
      refers("JOB_EXECUTION", "PRIMARY KEY"),
      `GIVEN_KEY ${varchar(32)} NOT NULL`,
      `MODULE ${text}`,
      `DIRECTORY ${text} NOT NULL`,
    ),
    table(
      "LEASE",
      `JOB_INSTANCE_ID ${bigint} PRIMARY KEY`,
      `JOB_EXECUTION_ID ${bigint} NOT NULL`,
      `TOKEN ${varchar(32)} NOT NULL`,
      `HOST ${text} NOT NULL`,
      `PID ${bigint} NOT NULL`,
      `PID_SCOPE ${text} NOT NULL`,
      `PID_START ${text} NOT NULL`,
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
      ...checkpointColumns(words),
    ),
    table(
      "FLOW_TRAIL",
      `JOB_INSTANCE_ID ${bigint} NOT NULL`,
      `PLACE ${keyText} NOT NULL`,
      `STATUS ${varchar(10)} NOT NULL`,
      `EXIT_CODE ${varchar(100)} NOT NULL`,
      "PRIMARY KEY (JOB_INSTANCE_ID, PLACE)",
    ),
    table(
      "FAILURE",
      `FAILURE_ID ${id("FAILURE")}`,
      refers("JOB_EXECUTION"),
      `STEP_EXECUTION_ID ${bigint}`,
      `DETAIL ${text} NOT NULL`,
    ),
    table("REJECT", `REJECT_ID ${id("REJECT")}`, `JOB_INSTANCE_ID ${bigint} NOT NULL`, ...rejectColumns(words)),

    index("JOB_INSTANCE", "NAME", "JOB_NAME, JOB_INSTANCE_ID"),
    index("JOB_EXECUTION", "INSTANCE", "JOB_INSTANCE_ID, JOB_EXECUTION_ID"),
    index("JOB_EXECUTION", "STATUS", "STATUS, JOB_EXECUTION_ID"),
    index("JOB_EXECUTION_PARAMS", "ID", "JOB_EXECUTION_ID"),
    index("STEP_EXECUTION", "EXECUTION", "JOB_EXECUTION_ID, STEP_NAME"),
    index("JOB_LAUNCH", "KEY", "GIVEN_KEY, JOB_EXECUTION_ID"),
    index("CHECKPOINT", "STEP", "JOB_INSTANCE_ID, STEP_NAME, VISIT"),
    index("FAILURE", "EXECUTION", "JOB_EXECUTION_ID"),
    index("REJECT", "INSTANCE", "JOB_INSTANCE_ID, REJECT_ID"),

    ...lockTable(words),
    ...messageTables(words),
    ...versionTable("SCHEMA"),
  ];
}

function firstTargetVersion(dialect: DialectName, namespace: Namespace): string[] {
  const words = ddl(dialect, namespace);
  const { bigint, text, varchar, table, versionTable } = words;
  return [
    table(
      "TARGET_CHECKPOINT",
      `CHECKPOINT_KEY ${varchar(32)} NOT NULL PRIMARY KEY`,
      `REPOSITORY_ID ${varchar(32)} NOT NULL`,
      `JOB_NAME ${varchar(100)} NOT NULL`,
      `JOB_KEY ${varchar(32)} NOT NULL`,
      `STEP_NAME ${varchar(100)} NOT NULL`,
      `VISIT ${bigint} NOT NULL`,
      ...checkpointColumns(words),
      `STEP_EXECUTION_ID ${bigint}`,
      `EXECUTION_COUNTS ${text}`,
    ),
    table(
      "TARGET_REJECT",
      `CHECKPOINT_KEY ${varchar(32)} NOT NULL`,
      `SEQ ${bigint} NOT NULL`,
      `ORDINAL ${bigint} NOT NULL`,
      ...rejectColumns(words),
      "PRIMARY KEY (CHECKPOINT_KEY, SEQ, ORDINAL)",
    ),
    ...messageTables(words),
    ...versionTable("TARGET_SCHEMA"),
  ];
}

function secondVersion(dialect: DialectName, namespace: Namespace): string[] {
  const words = ddl(dialect, namespace);
  const tables = [scalingTables, historyTables, operationsTables].flatMap((part) => part(words));
  return [...tables, `UPDATE ${words.name("SCHEMA")} SET VERSION = 2`];
}

function secondTargetVersion(dialect: DialectName, namespace: Namespace): string[] {
  const words = ddl(dialect, namespace);
  return [...tallyTable(words), `UPDATE ${words.name("TARGET_SCHEMA")} SET VERSION = 2`];
}

function lockTable({ bigint, time, varchar, table }: Ddl): string[] {
  return [
    table(
      "RESOURCE_LOCK",
      `HOLDER_ID ${varchar(32)} NOT NULL`,
      `JOB_EXECUTION_ID ${bigint} NOT NULL`,
      `RESOURCE_NAME ${varchar(100)} NOT NULL`,
      `LOCK_MODE ${varchar(10)} NOT NULL`,
      `STATE ${varchar(10)} NOT NULL`,
      `TICKET ${bigint} NOT NULL`,
      `STEP_NAME ${varchar(100)}`,
      `SINCE_TIME ${time} NOT NULL`,
      "PRIMARY KEY (HOLDER_ID, JOB_EXECUTION_ID, RESOURCE_NAME)",
    ),
  ];
}

/** A chunk writes these, so they are wherever a step's transactions can run. */
function messageTables({ bigint, text, varchar, table, index }: Ddl): string[] {
  return [
    table(
      "MESSAGE_INBOX",
      `MESSAGE_KEY ${varchar(32)} NOT NULL PRIMARY KEY`,
      `SOURCE_KEY ${varchar(32)} NOT NULL`,
      `RECEIVED_MS ${bigint} NOT NULL`,
    ),
    index("MESSAGE_INBOX", "AGE", "SOURCE_KEY, RECEIVED_MS"),
    table(
      "MESSAGE_OUTBOX",
      `OUTBOX_ID ${varchar(32)} NOT NULL`,
      `ORDINAL ${bigint} NOT NULL`,
      `MESSAGE ${text} NOT NULL`,
      "PRIMARY KEY (OUTBOX_ID, ORDINAL)",
    ),
  ];
}

function checkpointColumns({ bigint, text, varchar }: Ddl): string[] {
  return [
    `EPOCH ${bigint} NOT NULL`,
    `SEQ ${bigint} NOT NULL`,
    `PHASE ${varchar(10)} NOT NULL`,
    `SKIP_COUNT ${bigint} NOT NULL`,
    `KIND ${text} NOT NULL`,
    `STATE ${text}`,
    `STEP_CONTEXT ${text}`,
    `JOB_CONTEXT_CHANGES ${text}`,
  ];
}

function rejectColumns({ bigint, text, varchar }: Ddl): string[] {
  return [
    `STEP_EXECUTION_ID ${bigint} NOT NULL`,
    `STEP_NAME ${varchar(100)} NOT NULL`,
    `PHASE ${varchar(10)} NOT NULL`,
    `ERROR ${text} NOT NULL`,
    `SOURCE ${text}`,
    `LINE ${bigint}`,
    `RAW ${text}`,
    `ITEM ${text}`,
    `HEADER ${text}`,
    `ENCODING ${text}`,
  ];
}
