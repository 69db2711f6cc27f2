import type { Ddl } from "../tables.ts";

/** Each job's inbox as it was last listed, and each version of a file that has been seen there or launched by hand. */
export function arrivals({ table, index, sequence, id, name, hex, word, text, number, optional }: Ddl): string[] {
  return [
    table(
      "FILE_INBOX",
      `${name("JOB_NAME")[0]} PRIMARY KEY`,
      text("FILES"),
      number("POLLED_MS"),
      optional.text("ERROR"),
    ),
    ...sequence("ARRIVAL"),
    table(
      "ARRIVAL",
      id("ARRIVAL"),
      name("JOB_NAME"),
      hex("PLACE_KEY"),
      text("PLACE", "CONTENT_VERSION"),
      number("CONTENT_SIZE", "SEEN_MS"),
      optional.number("ACCESSED_MS"),
      word("ARRIVAL_STATE"),
      optional.hex("FILE_KEY", "MARKER_KEY", "OWNER_KEY"),
      optional.text("CONTENT_DIGEST", "NOTE"),
      "UNIQUE (FILE_KEY)",
    ),
    index("ARRIVAL", "STATE", "ARRIVAL_STATE, JOB_NAME, ARRIVAL_ID"),
    index("ARRIVAL", "PLACE", "PLACE_KEY"),
    index("ARRIVAL", "OWNER", "OWNER_KEY"),
  ];
}
