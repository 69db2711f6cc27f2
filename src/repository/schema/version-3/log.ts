import type { Ddl } from "../tables.ts";

/** The last lines that each execution has logged. */
export function logLines({ table, number, word, hex, text, optional }: Ddl): string[] {
  const columns = [number("JOB_EXECUTION_ID"), word("LOG_LEVEL"), hex("LINE_KEY"), number("TIME_MS")];
  const key = "PRIMARY KEY (JOB_EXECUTION_ID, LOG_LEVEL, LINE_KEY)";
  return [table("LOG_LINE", ...columns, optional.name("STEP_NAME"), text("MESSAGE"), key)];
}
