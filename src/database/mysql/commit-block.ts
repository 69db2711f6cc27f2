import type { Statement } from "../driver.ts";
import { render } from "./mysql-encoding.ts";

/** The error number of a block whose fence has matched no row. Neither server uses it. */
export const FENCE_MISSED = 31_001;

const CHECK_FENCE = `if row_count() = 0 then signal sqlstate '45000' set mysql_errno = ${FENCE_MISSED}; end if`;

/**
 * Statements of the repository's, and any `verbs` that commit them, as one compound statement of MariaDB's, which stops at its
 * first error. The server would otherwise stand idle for a round trip after each.
 */
export function commitBlock(statements: readonly Statement[], verbs: readonly string[]): string {
  const texts = statements.flatMap((each) => (each.fence ? [render(each), CHECK_FENCE] : render(each)));
  return `begin not atomic ${[...texts, ...verbs].join("; ")}; end`;
}
