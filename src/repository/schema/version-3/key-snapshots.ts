import type { Ddl } from "../tables.ts";

export function keySnapshots({ table, hex, number }: Ddl): string[] {
  return [
    table(
      "KEY_SNAPSHOT",
      hex("SNAPSHOT_KEY", "ROW_KEY"),
      number("JOB_INSTANCE_ID"),
      "PRIMARY KEY (SNAPSHOT_KEY, ROW_KEY)",
    ),
  ];
}
