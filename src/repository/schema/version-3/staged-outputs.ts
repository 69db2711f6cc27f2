import type { Ddl } from "../tables.ts";

export function stagedOutputs({ table, qualified, hex, number, text, types }: Ddl): string[] {
  return [
    table(
      "STAGED_OUTPUT",
      number("JOB_INSTANCE_ID"),
      hex("PLACE_KEY", "CHECKPOINT_KEY"),
      text("PLACE"),
      number("EPOCH", "PUBLISHED"),
      "PRIMARY KEY (JOB_INSTANCE_ID, PLACE_KEY, CHECKPOINT_KEY)",
    ),
    table(
      "STRAY_UPLOAD",
      number("JOB_INSTANCE_ID"),
      hex("PLACE_KEY", "CHECKPOINT_KEY"),
      text("PLACE"),
      number("BEFORE_EPOCH", "UNTIL_MS"),
      "PRIMARY KEY (JOB_INSTANCE_ID, PLACE_KEY, CHECKPOINT_KEY)",
    ),
    table(
      "OUTPUT_SEGMENT",
      number("JOB_INSTANCE_ID"),
      hex("PLACE_KEY", "CHECKPOINT_KEY"),
      number("FILE_INDEX", "EPOCH", "FIRST_BYTE"),
      `CONTENT ${types.bytes} NOT NULL`,
      "PRIMARY KEY (JOB_INSTANCE_ID, PLACE_KEY, CHECKPOINT_KEY, FILE_INDEX, EPOCH, FIRST_BYTE)",
    ),
    // These bytes are read once and then deleted, so compressing them would only slow each commit.
    ...(types.uncompressed ? [types.uncompressed(qualified("OUTPUT_SEGMENT"), "CONTENT")] : []),
  ];
}
