import type { Ddl } from "../tables.ts";

/** What shows an attempt as it was, once later ones have changed the state of its instance. */
export function attemptHistory({ table, addColumns, number, name, word, hex, text, optional }: Ddl): string[] {
  return [
    table(
      "FLOW_OUTCOME",
      number("JOB_EXECUTION_ID"),
      word("NODE_KIND"),
      name("NODE_NAME"),
      word("STATUS"),
      name("EXIT_CODE"),
      number("ORDINAL"),
      "PRIMARY KEY (JOB_EXECUTION_ID, NODE_KIND, NODE_NAME, STATUS, EXIT_CODE)",
    ),
    table(
      "PARTITION_OWNER",
      number("JOB_EXECUTION_ID"),
      hex("PLAN_KEY"),
      number("PARTITION_NUMBER"),
      text("HOST"),
      number("PID"),
      "PRIMARY KEY (JOB_EXECUTION_ID, PLAN_KEY, PARTITION_NUMBER)",
    ),
    ...addColumns("STEP_PARTITION", optional.number("PLAN_EXECUTION_ID")),
    ...addColumns("CHECKPOINT", optional.number("PROVISIONAL_STEP_ID")),
  ];
}
