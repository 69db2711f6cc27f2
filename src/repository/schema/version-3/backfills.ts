import type { Ddl } from "../tables.ts";

/** The backfills that a server has accepted, until they end. */
export function backfills({ table, name, hex, text, number }: Ddl): string[] {
  return [
    table(
      "BACKFILL",
      `${hex("BACKFILL_KEY")[0]} PRIMARY KEY`,
      name("JOB_NAME"),
      text("REQUEST"),
      number("ACCEPTED_MS", "DONE_COUNT"),
    ),
  ];
}
