import type { Ddl } from "../tables.ts";

/** Each key under which a piece of work is known, and the key of the first launch that claimed it. */
export function workKeys({ table, name, hex }: Ddl): string[] {
  return [table("WORK_KEY", name("JOB_NAME"), hex("WORK_KEY", "OWNER_KEY"), "PRIMARY KEY (JOB_NAME, WORK_KEY)")];
}
