import { untilAborted } from "../runtime/awaitable.ts";
import { sql } from "../domain/sql.ts";
import type { Health } from "./api-types.ts";
import { json } from "./json.ts";
import type { Services } from "./services.ts";

const PATIENCE_MS = 2000;

/** Asks once, since a probe wants to know how things stand now. It needs no token, so it tells nothing else. */
export async function checkHealth({ store: { database, tables } }: Services): Promise<Health | Response> {
  try {
    const { driver } = database;
    await untilAborted(
      driver.read(driver.compile(sql`select version from ${tables.schema}`)),
      AbortSignal.timeout(PATIENCE_MS),
    );
    return { status: "up" };
  } catch {
    return json({ status: "down" } satisfies Health, 503);
  }
}
