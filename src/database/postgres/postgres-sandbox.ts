import { frequent } from "../driver.ts";
import { MOVES_SEQUENCE, type SandboxRules } from "../sandbox/sandbox-rules.ts";
import { codeIn } from "../script.ts";
import { openCursor } from "./postgres-connection.ts";

const CHECK_NOW = ["set constraints all immediate", "set constraints all deferred"].map(frequent);

/** No statement gives all constraints their initial mode back, so these are named. */
const INITIALLY_IMMEDIATE = frequent(`
  select string_agg(distinct format('%s.%I', connamespace::regnamespace, conname), ', ') as names from pg_constraint
  where condeferrable and not condeferred and has_schema_privilege(connamespace, 'usage')
    and not pg_is_other_temp_schema(connamespace)`);

const LASTING: readonly (readonly [RegExp, string])[] = [
  [/\bsetval\s*\(/i, MOVES_SEQUENCE],
  [/^\s*copy\b[^]*\b(program|to(?!\s+stdout))\b|\blo_export\s*\(/i, "It writes a file or runs a program on the server"],
  [/\bdblink(_exec|_send_query)?\s*\(/i, "dblink commits on a connection of its own"],
];

export const postgresSandbox: SandboxRules = {
  async commit(connection) {
    const [immediate] = await connection.run([...CHECK_NOW, INITIALLY_IMMEDIATE]);
    const names = immediate?.names;
    if (typeof names === "string") await connection.run([{ text: `set constraints ${names} immediate`, values: [] }]);
  },
  // As outside a sandbox, a look-up does not wait for a lock for ever.
  readOnly: { enter: ["set transaction read only", "set local lock_timeout = '3s'"].map(frequent), leave: [] },
  // The cursor ends with the savepoint around it, and must not end the transaction.
  cursor: (connection, query) => openCursor({ run: (statements) => connection.run(statements), rollback() {} }, query),
  refusalOf(text) {
    // The body of a DO block is a string.
    const code = /^\s*do\b/i.test(codeIn(text)) ? text : codeIn(text);
    return LASTING.find(([pattern]) => pattern.test(code))?.[1];
  },
};
