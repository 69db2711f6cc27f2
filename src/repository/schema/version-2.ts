import { INDEXED_LENGTH, type Ddl } from "./tables.ts";

// This is what a release has stored, so it never changes. Add a migration.

/** The repository's tables as release 0.1.0 makes them. */
export function repositoryTables(ddl: Ddl): string[] {
  const { number, time, text, hex, name, word, optional, id, sequence, refers, table, index } = ddl;
  const { varchar, bigint, flag, keyText } = ddl.types;
  const outcome = [`EXIT_CODE ${varchar(2500)}`, `EXIT_MESSAGE ${varchar(2500)}`, ...optional.time("LAST_UPDATED")];
  const life = [time("CREATE_TIME"), optional.time("START_TIME", "END_TIME"), optional.word("STATUS")].flat();
  const context = [`SHORT_CONTEXT ${varchar(2500)} NOT NULL`, ...optional.text("SERIALIZED_CONTEXT")];
  const counts = ["COMMIT", "READ", "FILTER", "WRITE", "READ_SKIP", "WRITE_SKIP", "PROCESS_SKIP", "ROLLBACK"];
  const version = optional.number("VERSION");

  return [
    ...["JOB_INSTANCE", "JOB_EXECUTION", "STEP_EXECUTION", "FAILURE", "REJECT"].flatMap(sequence),

    // Spring Batch's six tables, column for column.
    table("JOB_INSTANCE", id("JOB_INSTANCE"), version, name("JOB_NAME"), hex("JOB_KEY"), "UNIQUE (JOB_NAME, JOB_KEY)"),
    table("JOB_EXECUTION", id("JOB_EXECUTION"), version, refers("JOB_INSTANCE"), life, outcome),
    table(
      "JOB_EXECUTION_PARAMS",
      refers("JOB_EXECUTION"),
      name("PARAMETER_NAME", "PARAMETER_TYPE"),
      optional.text("PARAMETER_VALUE"),
      `IDENTIFYING ${flag} NOT NULL`,
    ),
    table("JOB_EXECUTION_CONTEXT", refers("JOB_EXECUTION", "PRIMARY KEY"), context),
    table(
      "STEP_EXECUTION",
      id("STEP_EXECUTION"),
      number("VERSION"),
      name("STEP_NAME"),
      refers("JOB_EXECUTION"),
      life,
      counts.map((count) => `${count}_COUNT ${bigint} DEFAULT 0`),
      outcome,
    ),
    table("STEP_EXECUTION_CONTEXT", refers("STEP_EXECUTION", "PRIMARY KEY"), context),

    // Our own. Those that a chunk writes have no foreign keys, whose checks would lock rows that others update.
    table(
      "JOB_LAUNCH",
      refers("JOB_EXECUTION", "PRIMARY KEY"),
      hex("GIVEN_KEY"),
      optional.text("MODULE"),
      text("DIRECTORY"),
    ),
    table(
      "LEASE",
      primary(optional.number("JOB_INSTANCE_ID")),
      number("JOB_EXECUTION_ID"),
      hex("TOKEN"),
      ownerColumns(ddl),
      number("DURATION_MS", "BEAT"),
      time("RENEWED_TIME"),
    ),
    table("CHECKPOINT", primary(hex("CHECKPOINT_KEY")), number("JOB_INSTANCE_ID"), checkpointColumns(ddl)),
    table(
      "FLOW_TRAIL",
      number("JOB_INSTANCE_ID"),
      `PLACE ${keyText} NOT NULL`,
      word("STATUS"),
      name("EXIT_CODE"),
      "PRIMARY KEY (JOB_INSTANCE_ID, PLACE)",
    ),
    table("FAILURE", id("FAILURE"), refers("JOB_EXECUTION"), optional.number("STEP_EXECUTION_ID"), text("DETAIL")),
    table("REJECT", id("REJECT"), number("JOB_INSTANCE_ID"), rejectColumns(ddl)),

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
      hex("HOLDER_ID"),
      number("JOB_EXECUTION_ID"),
      name("RESOURCE_NAME"),
      word("LOCK_MODE", "STATE"),
      number("TICKET"),
      optional.name("STEP_NAME"),
      time("SINCE_TIME"),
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
  const { number, hex, name, optional, table } = ddl;
  return [
    table(
      "TARGET_CHECKPOINT",
      primary(hex("CHECKPOINT_KEY")),
      hex("REPOSITORY_ID"),
      name("JOB_NAME"),
      hex("JOB_KEY"),
      checkpointColumns(ddl),
      optional.number("STEP_EXECUTION_ID"),
      optional.text("EXECUTION_COUNTS"),
    ),
    table(
      "TARGET_REJECT",
      hex("CHECKPOINT_KEY"),
      number("SEQ", "ORDINAL"),
      rejectColumns(ddl),
      "PRIMARY KEY (CHECKPOINT_KEY, SEQ, ORDINAL)",
    ),
    ...chunkTables(ddl),
  ];
}

function workerTables({ number, time, text, hex, name, word, optional, types, table, index }: Ddl): string[] {
  return [
    table(
      "STEP_PARTITION",
      // The key of the partitioned step's checkpoint.
      hex("PLAN_KEY"),
      number("PARTITION_NUMBER", "PARTITION_COUNT"),
      name("PARTITION_NAME"),
      text("PARTITION_VALUES"),
      number("JOB_INSTANCE_ID"),
      name("PARENT_NAME", "STEP_NAME"),
      number("VISIT"),
      word("STATUS"),
      optional.name("EXIT_CODE"),
      number("ROLLBACK_COUNT"),
      ["READ", "PROCESS", "WRITE"].map((phase) => `${phase}_MS ${types.bigint} DEFAULT 0 NOT NULL`),
      // The execution that has offered it, and what a worker must know of that.
      optional.number("JOB_EXECUTION_ID"),
      optional.text("TERMS"),
      // Its lease.
      optional.hex("TOKEN"),
      ownerColumns(optional),
      number("BEAT"),
      "PRIMARY KEY (PLAN_KEY, PARTITION_NUMBER)",
    ),
    index("STEP_PARTITION", "STEP", "JOB_INSTANCE_ID, STEP_NAME"),
    table(
      "WORKER",
      primary(hex("WORKER_ID")),
      text("HOST"),
      number("PID"),
      text("JOBS", "QUEUE"),
      name("POOL"),
      number("SLOTS", "BUSY"),
      word("STATUS"),
      time("START_TIME", "RENEWED_TIME"),
    ),
    table(
      "QUEUED_LAUNCH",
      primary(hex("LAUNCH_ID")),
      name("POOL", "JOB_NAME"),
      text("REQUEST"),
      optional.number("JOB_EXECUTION_ID"),
      number("START_COUNT"),
      time("CREATE_TIME"),
    ),
  ];
}

function historyTables({ number, text, hex, name, types, table, index }: Ddl): string[] {
  const value = types.textPrefix("PARAMETER_VALUE", INDEXED_LENGTH);
  return [
    table("FLOW", primary(hex("FLOW_KEY")), text("DRAWING")),
    // Spring Batch's tables keep the job's name with the instance, where no index can order a job's executions.
    table("EXECUTION_FLOW", primary(number("JOB_EXECUTION_ID")), name("JOB_NAME"), hex("FLOW_KEY")),
    table(
      "STEP_SAMPLE",
      number("JOB_EXECUTION_ID"),
      name("STEP_NAME"),
      // How often the execution had run this step before.
      number("ORDINAL"),
      text("SAMPLES"),
      "PRIMARY KEY (JOB_EXECUTION_ID, STEP_NAME, ORDINAL)",
    ),
    index("EXECUTION_FLOW", "JOB", "JOB_NAME, JOB_EXECUTION_ID"),
    index("JOB_EXECUTION", "TIME", "CREATE_TIME, JOB_EXECUTION_ID"),
    index("JOB_EXECUTION_PARAMS", "VALUE", `${value}, PARAMETER_NAME, JOB_EXECUTION_ID`),
  ];
}

function operationsTables({ number, text, hex, name, word, optional, table }: Ddl): string[] {
  return [
    table(
      "SCHEDULE",
      primary(hex("SCHEDULE_KEY")),
      name("JOB_NAME"),
      text("SCHEDULE_NAME", "CRON", "TIME_ZONE"),
      word("MISSED", "OVERLAP"),
      // Every tick up to this time has been started or passed over. It only rises.
      number("SETTLED_MS"),
      optional.number("LAST_TICK_MS", "LAST_INSTANCE_ID", "LAST_EXECUTION_ID"),
      optional.text("ERROR"),
    ),
    // The crashed executions that are about to be resumed.
    table("RECOVERY", primary(number("JOB_EXECUTION_ID")), number("JOB_INSTANCE_ID")),
    // All that is left of a purged instance: enough to refuse it.
    table(
      "PURGED_INSTANCE",
      name("JOB_NAME"),
      hex("JOB_KEY"),
      number("JOB_INSTANCE_ID", "JOB_EXECUTION_ID"),
      word("STATUS"),
      number("END_MS"),
      "PRIMARY KEY (JOB_NAME, JOB_KEY)",
    ),
    table("PURGED_JOB", primary(name("JOB_NAME")), number("LAST_RUN_ID", "LAST_SUCCESS_MS")),
  ];
}

/** A chunk writes these, so they are wherever a step's transactions can run. */
function chunkTables({ number, text, hex, table, index }: Ddl): string[] {
  return [
    table("MESSAGE_INBOX", primary(hex("MESSAGE_KEY")), hex("SOURCE_KEY"), number("RECEIVED_MS")),
    index("MESSAGE_INBOX", "AGE", "SOURCE_KEY, RECEIVED_MS"),
    table("MESSAGE_OUTBOX", hex("OUTBOX_ID"), number("ORDINAL"), text("MESSAGE"), "PRIMARY KEY (OUTBOX_ID, ORDINAL)"),
    table("SKIP_TALLY", primary(hex("TALLY_KEY")), number("JOB_INSTANCE_ID", "SKIP_COUNT")),
    index("SKIP_TALLY", "INSTANCE", "JOB_INSTANCE_ID"),
  ];
}

function primary([column]: readonly string[]): string {
  return `${column} PRIMARY KEY`;
}

function ownerColumns({ text, number }: Ddl["optional"]): string[] {
  return [text("HOST"), number("PID"), text("PID_SCOPE", "PID_START")].flat();
}

function checkpointColumns({ number, text, name, word, optional }: Ddl): string[] {
  const place = [name("STEP_NAME"), number("VISIT", "EPOCH", "SEQ"), word("PHASE"), number("SKIP_COUNT")];
  return [...place, text("KIND"), optional.text("STATE", "STEP_CONTEXT", "JOB_CONTEXT_CHANGES")].flat();
}

function rejectColumns({ number, text, name, word, optional }: Ddl): string[] {
  const skip = [number("STEP_EXECUTION_ID"), name("STEP_NAME"), word("PHASE"), text("ERROR")];
  const record = [optional.text("SOURCE"), optional.number("LINE"), optional.text("RAW", "ITEM", "HEADER", "ENCODING")];
  return [...skip, ...record].flat();
}
