import type { Ddl } from "./ddl.ts";

export const OPERATIONS_TABLES = {
  schedule: "SCHEDULE",
  recovery: "RECOVERY",
  purgedInstance: "PURGED_INSTANCE",
  purgedJob: "PURGED_JOB",
} as const;

export function operationsTables({ bigint, text, varchar, table }: Ddl): string[] {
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
