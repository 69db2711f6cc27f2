import { createdWith, type Change } from "../changes.ts";
import type { Ddl } from "../tables.ts";

/** Each step execution of an undoable job, and for how long its work can be taken back. */
export function undoSteps({ table, index, number, hex }: Ddl): string[] {
  return [
    table(
      "UNDO_STEP",
      `${number("STEP_EXECUTION_ID")[0]} PRIMARY KEY`,
      number("JOB_INSTANCE_ID", "KEEP_MS"),
      hex("CHECKPOINT_KEY"),
    ),
    index("UNDO_STEP", "INSTANCE", "JOB_INSTANCE_ID"),
  ];
}

/** What undoable steps have changed. Chunks write these, so they are wherever a step's transactions can run. */
export function undoEntries(ddl: Ddl): (string | Change)[] {
  const { table, index, sequence, id, number, hex, text, optional, types, qualified } = ddl;
  return [
    ...sequence("UNDO_ENTRY"),
    createdWith(
      table(
        "UNDO_ENTRY",
        id("UNDO_ENTRY"),
        hex("OWNER_KEY", "VISIT_KEY"),
        optional.hex("FILE_KEY"),
        optional.number("STAMP"),
        number("ROW_COUNT"),
        text("CONTENT"),
      ),
      // Few entries are ever read, so compressing them would only slow each commit.
      types.uncompressed ? [types.uncompressed(qualified("UNDO_ENTRY"), "CONTENT")] : [],
    ),
    index("UNDO_ENTRY", "OWNER", "OWNER_KEY, UNDO_ENTRY_ID"),
    index("UNDO_ENTRY", "VISIT", "VISIT_KEY, FILE_KEY"),
    index("UNDO_ENTRY", "STAMP", "STAMP"),
    table(
      "UNDO_BLOCK",
      hex("OWNER_KEY", "FILE_KEY"),
      number("FIRST_BYTE"),
      `CONTENT ${types.bytes} NOT NULL`,
      "PRIMARY KEY (OWNER_KEY, FILE_KEY, FIRST_BYTE)",
    ),
    table(
      "UNDO_ALIAS",
      hex("ROW_KEY"),
      number("ROW_STATE", "STANDS_FOR"),
      hex("OWNER_KEY"),
      "PRIMARY KEY (ROW_KEY, ROW_STATE, STANDS_FOR)",
    ),
    index("UNDO_ALIAS", "OWNER", "OWNER_KEY"),
  ];
}
