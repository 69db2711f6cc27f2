import type { Ddl } from "./ddl.ts";

export const HISTORY_TABLES = { flow: "FLOW", executionFlow: "EXECUTION_FLOW", sample: "STEP_SAMPLE" } as const;

export function historyTables({ bigint, text, varchar, textStart, table, index }: Ddl): string[] {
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
    index("JOB_EXECUTION_PARAMS", "VALUE", `${textStart("PARAMETER_VALUE")}, PARAMETER_NAME, JOB_EXECUTION_ID`),
  ];
}
