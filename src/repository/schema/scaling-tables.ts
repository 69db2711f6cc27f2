import type { Ddl } from "./ddl.ts";

export const SCALING_TABLES = {
  partition: "STEP_PARTITION",
  worker: "WORKER",
  queuedLaunch: "QUEUED_LAUNCH",
  tally: "SKIP_TALLY",
} as const;

export function scalingTables(words: Ddl): string[] {
  const { bigint, time, text, varchar, table, index } = words;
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
    ...tallyTable(words),
  ];
}

/** A chunk writes this, so it is wherever a step's transactions can run. */
export function tallyTable({ bigint, varchar, table, index }: Ddl): string[] {
  return [
    table(
      "SKIP_TALLY",
      `TALLY_KEY ${varchar(32)} NOT NULL PRIMARY KEY`,
      `JOB_INSTANCE_ID ${bigint} NOT NULL`,
      `SKIP_COUNT ${bigint} NOT NULL`,
    ),
    index("SKIP_TALLY", "INSTANCE", "JOB_INSTANCE_ID"),
  ];
}
