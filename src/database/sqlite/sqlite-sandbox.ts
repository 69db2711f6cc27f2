import type { Rows } from "../../domain/sql.ts";
import { DatabaseError } from "../../errors/errors.ts";
import { statement, type Connection } from "../driver.ts";
import type { SandboxRules } from "../sandbox/sandbox-rules.ts";

/** SQLite checks a deferred foreign key only at a COMMIT, so the rows that break one are counted. */
const VIOLATIONS = statement(`
  select count(*) as count from sqlite_schema t, pragma_foreign_key_check(t.name)
  where t.type = 'table' and t.sql like '%initially%deferred%'`);

export function sqliteSandbox(cursor: SandboxRules["cursor"]): SandboxRules {
  // This driver's connections are synchronous.
  const violationsIn = (connection: Connection): number => Number((connection.run([VIOLATIONS]) as Rows)[0]?.count);
  /** Those that were there before, and so are no transaction's fault. */
  let known = 0;
  return {
    begin: (connection) => (known = violationsIn(connection)),
    commit(connection) {
      const found = violationsIn(connection);
      if (found > known)
        throw new DatabaseError("data", "SQLITE_CONSTRAINT_FOREIGNKEY", "FOREIGN KEY constraint failed");
      known = found;
    },
    // The pragma that would refuse a write has every statement prepared anew. The savepoint undoes one all the same.
    readOnly: { enter: [], leave: [] },
    cursor,
    refusalOf: () => undefined,
  };
}
