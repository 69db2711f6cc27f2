import type { Ddl } from "../tables.ts";

/** What each step of an instance has read, checked, made or moved, by place and content. */
export function inputs({ table, index, name, hex, word, text, number, optional }: Ddl): string[] {
  return [
    table(
      "INPUT",
      hex("USER_KEY", "PLACE_KEY", "VISIT_KEY"),
      number("JOB_INSTANCE_ID"),
      name("JOB_NAME", "STEP_NAME"),
      text("PLACE"),
      word("INPUT_ROLE", "INPUT_STATE"),
      optional.number("CONTENT_SIZE", "HAS_RECORDS"),
      optional.text("CONTENT_DIGEST", "CONTENT_VERSION", "FILES"),
      "PRIMARY KEY (USER_KEY, PLACE_KEY)",
    ),
    index("INPUT", "PLACE", "JOB_INSTANCE_ID, PLACE_KEY"),
  ];
}
