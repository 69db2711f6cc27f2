import { INDEXED_LENGTH, type Ddl } from "./tables.ts";

// This is what a release has stored, so it never changes. Add a migration.

/** The repository's tables as release 0.1.0 makes them. */
export function repositoryTables(ddl: Ddl): string[] {
  const { bigint, time, text, keyText, flag, varchar, id, sequence, refers, table, index } = ddl;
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
      ...checkpointColumns(ddl),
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
    table("REJECT", `REJECT_ID ${id("REJECT")}`, `JOB_INSTANCE_ID ${bigint} NOT NULL`, ...rejectColumns(ddl)),

    index("JOB_INSTANCE", "NAME", "JOB_NAME, JOB_INSTANCE_ID"),
    index("JOB_EXECUTION", "INSTANCE", "JOB_INSTANCE_ID, JOB_EXECUTION_ID"),
    index("JOB_EXECUTION", "STATUS", "STATUS, JOB_EXECUTION_ID"),
    index("JOB_EXECUTION_PARAMS", "ID", "JOB_EXECUTION_ID"),
    index("STEP_EXECUTION", "EXECUTION", "JOB_EXECUTION_ID, STEP_NAME"),
    index("JOB_LAUNCH", "KEY", "GIVEN_KEY, JOB_EXECUTION_ID"),
    index("CHECKPOINT", "STEP", "JOB_INSTANCE_ID, STEP_NAME, VISIT"),
    index("FAILURE", "EXECUTION", "JOB_EXECUTION_ID"),
    index("REJECT", "INSTANCE", "JOB_INSTANCE_ID, REJECT_ID"),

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
    ...chunkTables(ddl),
    ...workerTables(ddl),
    ...historyTables(ddl),
    ...operationsTables(ddl),
  ];
}

/** What a business database needs, so that checkpoints and rejects can commit with the rows that a step writes there. */
export function targetTables(ddl: Ddl): string[] {
  const { bigint, text, varchar, table } = ddl;
  return [
    table(
      "TARGET_CHECKPOINT",
      `CHECKPOINT_KEY ${varchar(32)} NOT NULL PRIMARY KEY`,
      `REPOSITORY_ID ${varchar(32)} NOT NULL`,
      `JOB_NAME ${varchar(100)} NOT NULL`,
      `JOB_KEY ${varchar(32)} NOT NULL`,
      `STEP_NAME ${varchar(100)} NOT NULL`,
      `VISIT ${bigint} NOT NULL`,
      ...checkpointColumns(ddl),
      `STEP_EXECUTION_ID ${bigint}`,
      `EXECUTION_COUNTS ${text}`,
    ),
    table(
      "TARGET_REJECT",
      `CHECKPOINT_KEY ${varchar(32)} NOT NULL`,
      `SEQ ${bigint} NOT NULL`,
      `ORDINAL ${bigint} NOT NULL`,
      ...rejectColumns(ddl),
      "PRIMARY KEY (CHECKPOINT_KEY, SEQ, ORDINAL)",
    ),
    ...chunkTables(ddl),
  ];
}

function workerTables({ bigint, time, text, varchar, table, index }: Ddl): string[] {
  return [
    table(
      "STEP_PARTITION",
      // The key of the partitioned step's checkpoint.
      `PLAN_KEY ${varchar(32)} NOT NULL`,
      `PARTITION_NUMBER ${bigint} NOT NULL`,
      `PARTITION_COUNT ${bigint} NOT NULL`,
      `PARTITION_NAME ${varchar(100)} NOT NULL`,
      `PARTITION_VALUES ${text} NOT NULL`,
      `JOB_INSTANCE_ID ${bigint} NOT NULL`,
      `PARENT_NAME ${varchar(100)} NOT NULL`,
      `STEP_NAME ${varchar(100)} NOT NULL`,
      `VISIT ${bigint} NOT NULL`,
      `STATUS ${varchar(10)} NOT NULL`,
      `EXIT_CODE ${varchar(100)}`,
      `ROLLBACK_COUNT ${bigint} NOT NULL`,
      ...["READ", "PROCESS", "WRITE"].map((phase) => `${phase}_MS ${bigint} DEFAULT 0 NOT NULL`),
      // The execution that has offered it, and what a worker must know of that.
      `JOB_EXECUTION_ID ${bigint}`,
      `TERMS ${text}`,
      // Its lease.
      `TOKEN ${varchar(32)}`,
      `HOST ${text}`,
      `PID ${bigint}`,
      `PID_SCOPE ${text}`,
      `PID_START ${text}`,
      `BEAT ${bigint} NOT NULL`,
      "PRIMARY KEY (PLAN_KEY, PARTITION_NUMBER)",
    ),
    index("STEP_PARTITION", "STEP", "JOB_INSTANCE_ID, STEP_NAME"),
    table(
      "WORKER",
      `WORKER_ID ${varchar(32)} NOT NULL PRIMARY KEY`,
      `HOST ${text} NOT NULL`,
      `PID ${bigint} NOT NULL`,
      `JOBS ${text} NOT NULL`,
      `QUEUE ${text} NOT NULL`,
      `POOL ${varchar(100)} NOT NULL`,
      `SLOTS ${bigint} NOT NULL`,
      `BUSY ${bigint} NOT NULL`,
      `STATUS ${varchar(10)} NOT NULL`,
      `START_TIME ${time} NOT NULL`,
      `RENEWED_TIME ${time} NOT NULL`,
    ),
    table(
      "QUEUED_LAUNCH",
      `LAUNCH_ID ${varchar(32)} NOT NULL PRIMARY KEY`,
      `POOL ${varchar(100)} NOT NULL`,
      `JOB_NAME ${varchar(100)} NOT NULL`,
      `REQUEST ${text} NOT NULL`,
      `JOB_EXECUTION_ID ${bigint}`,
      `START_COUNT ${bigint} NOT NULL`,
      `CREATE_TIME ${time} NOT NULL`,
    ),
  ];
}

function historyTables({ bigint, text, varchar, textPrefix, table, index }: Ddl): string[] {
  return [
    table("FLOW", `FLOW_KEY ${varchar(32)} NOT NULL PRIMARY KEY`, `DRAWING ${text} NOT NULL`),
    table(
      "EXECUTION_FLOW",
      `JOB_EXECUTION_ID ${bigint} NOT NULL PRIMARY KEY`,
      // Spring Batch's tables keep the name with the instance, where no index can order a job's executions.
      `JOB_NAME ${varchar(100)} NOT NULL`,
      `FLOW_KEY ${varchar(32)} NOT NULL`,
    ),
    table(
      "STEP_SAMPLE",
      `JOB_EXECUTION_ID ${bigint} NOT NULL`,
      `STEP_NAME ${varchar(100)} NOT NULL`,
      // How often the execution had run this step before.
      `ORDINAL ${bigint} NOT NULL`,
      `SAMPLES ${text} NOT NULL`,
      "PRIMARY KEY (JOB_EXECUTION_ID, STEP_NAME, ORDINAL)",
    ),
    index("EXECUTION_FLOW", "JOB", "JOB_NAME, JOB_EXECUTION_ID"),
    index("JOB_EXECUTION", "TIME", "CREATE_TIME, JOB_EXECUTION_ID"),
    index(
      "JOB_EXECUTION_PARAMS",
      "VALUE",
      `${textPrefix("PARAMETER_VALUE", INDEXED_LENGTH)}, PARAMETER_NAME, JOB_EXECUTION_ID`,
    ),
  ];
}

function operationsTables({ bigint, text, varchar, table }: Ddl): string[] {
  return [
    table(
      "SCHEDULE",
      `SCHEDULE_KEY ${varchar(32)} NOT NULL PRIMARY KEY`,
      `JOB_NAME ${varchar(100)} NOT NULL`,
      `SCHEDULE_NAME ${text} NOT NULL`,
      `CRON ${text} NOT NULL`,
      `TIME_ZONE ${text} NOT NULL`,
      `MISSED ${varchar(10)} NOT NULL`,
      `OVERLAP ${varchar(10)} NOT NULL`,
      // Every tick up to this time has been started or passed over. It only rises.
      `SETTLED_MS ${bigint} NOT NULL`,
      `LAST_TICK_MS ${bigint}`,
      `LAST_INSTANCE_ID ${bigint}`,
      `LAST_EXECUTION_ID ${bigint}`,
      `ERROR ${text}`,
    ),
    // The crashed executions that are about to be resumed.
    table("RECOVERY", `JOB_EXECUTION_ID ${bigint} NOT NULL PRIMARY KEY`, `JOB_INSTANCE_ID ${bigint} NOT NULL`),
    // All that is left of a purged instance: enough to refuse it.
    table(
      "PURGED_INSTANCE",
      `JOB_NAME ${varchar(100)} NOT NULL`,
      `JOB_KEY ${varchar(32)} NOT NULL`,
      `JOB_INSTANCE_ID ${bigint} NOT NULL`,
      `JOB_EXECUTION_ID ${bigint} NOT NULL`,
      `STATUS ${varchar(10)} NOT NULL`,
      `END_MS ${bigint} NOT NULL`,
      "PRIMARY KEY (JOB_NAME, JOB_KEY)",
    ),
    table(
      "PURGED_JOB",
      `JOB_NAME ${varchar(100)} NOT NULL PRIMARY KEY`,
      `LAST_RUN_ID ${bigint} NOT NULL`,
      `LAST_SUCCESS_MS ${bigint} NOT NULL`,
    ),
  ];
}

/** A chunk writes these, so they are wherever a step's transactions can run. */
function chunkTables({ bigint, text, varchar, table, index }: Ddl): string[] {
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
    table(
      "SKIP_TALLY",
      `TALLY_KEY ${varchar(32)} NOT NULL PRIMARY KEY`,
      `JOB_INSTANCE_ID ${bigint} NOT NULL`,
      `SKIP_COUNT ${bigint} NOT NULL`,
    ),
    index("SKIP_TALLY", "INSTANCE", "JOB_INSTANCE_ID"),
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
