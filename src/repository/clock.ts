import { sql } from "../domain/sql.ts";
import type { Store } from "./job-repository.ts";
import { toDate } from "./rows.ts";

/** The time in milliseconds by the database's clock, on which all hosts agree. */
export async function repositoryTime({ database }: Store): Promise<number> {
  const [row] = await database.query(sql`select ${database.driver.now} as now`);
  return toDate(String(row?.now)).getTime();
}
