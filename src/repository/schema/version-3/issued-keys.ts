import type { Ddl } from "../tables.ts";

export function issuedKeys({ table, index, addColumns, qualified, hex, number, text, types }: Ddl): string[] {
  return [
    table(
      "ISSUED_KEYS",
      hex("CHECKPOINT_KEY"),
      number("EPOCH", "FIRST_RECORD", "END_RECORD", "IS_CERTAIN", "JOB_INSTANCE_ID"),
      text("FINGERPRINTS"),
      "PRIMARY KEY (CHECKPOINT_KEY, EPOCH, FIRST_RECORD)",
    ),
    index("ISSUED_KEYS", "INSTANCE", "JOB_INSTANCE_ID"),
    ...addColumns("CHECKPOINT", `KEY_VERSION ${types.bigint} NOT NULL DEFAULT 2`),
    // Other systems may already know the idempotency keys of these steps.
    `UPDATE ${qualified("CHECKPOINT")} SET KEY_VERSION = 1 WHERE PHASE <> 'completed'`,
  ];
}
