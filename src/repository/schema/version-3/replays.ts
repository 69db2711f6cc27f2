import type { Ddl } from "../tables.ts";

/** The replays of each instance's rejects, and the rejects that each was given. */
export function replays({ table, index, name, number, optional }: Ddl): string[] {
  return [
    table(
      "REPLAY",
      number("JOB_INSTANCE_ID", "REPLAY_NUMBER"),
      optional.number("REPLAY_INSTANCE_ID"),
      "PRIMARY KEY (JOB_INSTANCE_ID, REPLAY_NUMBER)",
    ),
    index("REPLAY", "OWN", "REPLAY_INSTANCE_ID"),
    table(
      "REPLAY_RECORD",
      number("REJECT_ID", "REPLAY_NUMBER", "JOB_INSTANCE_ID", "UNIT_NUMBER"),
      name("STEP_NAME"),
      optional.text("CORRECTED", "MASKED"),
      "PRIMARY KEY (REJECT_ID, REPLAY_NUMBER)",
    ),
    index("REPLAY_RECORD", "UNIT", "JOB_INSTANCE_ID, REPLAY_NUMBER, STEP_NAME, UNIT_NUMBER"),
    index("REJECT", "UNIT", "REPLAY_UNIT, JOB_INSTANCE_ID"),
  ];
}
