import type { Sql } from "../../domain/sql.ts";
import { untilAborted } from "../../runtime/awaitable.ts";
import type { Store } from "../job-repository.ts";

const PATIENCE_MS = 2000;

/** Commits what is only there to be looked at. It tries once, and gives up soon. */
export async function writeAside({ database }: Store, statements: readonly Sql[]): Promise<void> {
  const compiled = statements.map((each) => database.driver.compile(each));
  const tx = database.begin({ brief: true });
  // Closing the repository waits for this connection, so a locked table must not keep it.
  await untilAborted(tx.commit(compiled), AbortSignal.timeout(PATIENCE_MS)).finally(() => tx.abandon());
}
