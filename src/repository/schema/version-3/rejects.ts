import type { Migration } from "../changes.ts";
import type { Ddl } from "../tables.ts";

/** Gives rejects the spelling that they were read under, the form in which they may be shown, their reason, and what a replay needs. */
export function rejectColumns(table: "REJECT" | "TARGET_REJECT"): Migration {
  return ({ addColumns, optional }) =>
    addColumns(
      table,
      optional.text("SPELLING", "MASKED", "PROVENANCE"),
      optional.hex("REASON_KEY"),
      optional.number("REPLAY_UNIT"),
    );
}

/** Rejects are counted by reason and by step from this alone, without reading their records. */
export function rejectReasons({ index }: Ddl): string[] {
  return [index("REJECT", "REASON", "JOB_INSTANCE_ID, REASON_KEY, REJECT_ID, STEP_NAME")];
}
