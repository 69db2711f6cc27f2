import type { Ddl } from "../tables.ts";

/** What a manager writes in each of its databases, for its workers to find. */
export function handshakeMarks({ table, hex, number, optional }: Ddl): string[] {
  const columns = [hex("HANDSHAKE_KEY", "TOKEN"), number("PLACE", "BEAT"), optional.number("JOB_INSTANCE_ID")];
  return [table("HANDSHAKE_MARK", ...columns, "PRIMARY KEY (HANDSHAKE_KEY, PLACE)")];
}

/** What each share of a step's work requires of a worker, and why work waits. */
export function handshakeTerms({ table, index, hex, number, text, optional, addColumns }: Ddl): string[] {
  return [
    table(
      "HANDSHAKE_TERMS",
      hex("HANDSHAKE_KEY"),
      number("SHARE_NUMBER", "JOB_INSTANCE_ID"),
      text("TERMS"),
      optional.text("REFUSAL"),
      "PRIMARY KEY (HANDSHAKE_KEY, SHARE_NUMBER)",
    ),
    index("HANDSHAKE_MARK", "INSTANCE", "JOB_INSTANCE_ID"),
    index("HANDSHAKE_TERMS", "INSTANCE", "JOB_INSTANCE_ID"),
    ...addColumns("QUEUED_LAUNCH", optional.text("REFUSAL")),
  ];
}
