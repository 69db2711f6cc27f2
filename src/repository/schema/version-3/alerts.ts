import type { Ddl } from "../tables.ts";

/** How far the history has been read for alerts, and each alert on its way to each receiver. */
export function alerts({ table, index, hex, name, word, text, number, optional }: Ddl): string[] {
  return [
    table("ALERT_UNREAD", `${number("JOB_EXECUTION_ID")[0]} PRIMARY KEY`, name("JOB_NAME"), number("CHANGES")),
    table("ALERT_CURSOR", `${hex("DEADLINE_KEY")[0]} PRIMARY KEY`, number("CHECKED_MS")),
    table(
      "ALERT",
      hex("ALERT_KEY", "RECEIVER_KEY"),
      name("JOB_NAME", "ALERT_KIND"),
      optional.number("JOB_EXECUTION_ID"),
      number("TIME_MS", "ATTEMPTS", "CLAIMED_UNTIL_MS"),
      text("MESSAGE", "LINK", "RECEIVER"),
      word("ALERT_STATE"),
      optional.text("ERROR"),
      "PRIMARY KEY (ALERT_KEY, RECEIVER_KEY)",
    ),
    index("ALERT_UNREAD", "CHANGES", "CHANGES, JOB_NAME"),
    index("ALERT", "STATE", "ALERT_STATE, JOB_NAME"),
    index("ALERT", "TIME", "TIME_MS"),
  ];
}
