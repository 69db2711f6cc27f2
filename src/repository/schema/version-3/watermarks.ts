import type { Ddl } from "../tables.ts";

/** The window of rows that each instance reads above a watermark. */
export function watermarks({ table, index, hex, name, word, text, number, optional }: Ddl): string[] {
  return [
    table(
      "WATERMARK",
      hex("MARK_KEY"),
      number("ORDINAL", "JOB_INSTANCE_ID", "JOB_EXECUTION_ID", "TIME_MS"),
      name("JOB_NAME", "MARK_NAME", "STEP_NAME"),
      word("MARK_STATE"),
      text("SOURCE_TABLE", "SOURCE_COLUMN", "BOUNDS"),
      optional.text("MARK_VALUE", "HELD_BY"),
      "PRIMARY KEY (MARK_KEY, ORDINAL)",
    ),
    index("WATERMARK", "INSTANCE", "JOB_INSTANCE_ID"),
  ];
}
