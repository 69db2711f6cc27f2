import type Pg from "pg";
import type { PoolClient } from "pg";
import { DatabaseError, messageOf, type DatabaseErrorKind } from "../../errors/errors.ts";
import { requireDriver } from "../../runtime/own-package.ts";

/** The pg library, which is an optional peer. */
export function loadPg(): typeof Pg {
  // Where there is no `navigator`, as in Node 20, pg looks for Cloudflare by making a Response, which loads all of fetch.
  const isMissing = !("navigator" in globalThis);
  if (isMissing) Reflect.set(globalThis, "navigator", { userAgent: "Node.js" });
  try {
    return requireDriver("pg", "PostgreSQL needs its driver") as typeof Pg;
  } finally {
    if (isMissing) Reflect.deleteProperty(globalThis, "navigator");
  }
}

const KINDS: readonly (readonly [RegExp, DatabaseErrorKind])[] = [
  [/^(40001|40P01|55P03)$/, "conflict"],
  [/^(08(?!P01)|57P0[1-35]|53300|25P03|40003)/, "connection"],
  [/^22P04$/, "fatal"],
  // 21000 is two rows of one statement that hit the same key. Each passes alone, so the search for a bad item cures it.
  [/^(22|23|21000|44000)/, "data"],
  [/^P0001$/, "raised"],
];

/**
 * Codes that are about one row only when these functions of the server raise them. 54000 is otherwise a limit of the
 * statement or of the whole database, and 42501 a missing grant. Unlike a message, a function's name is never translated.
 */
const ROW_ROUTINES: Readonly<Record<string, RegExp>> = {
  "54000": /^(_bt_|_?hash|index_form|gin|gist|spg|brin|RelationGetBufferForTuple)|tsvector|array|jsonb/i,
  "42501": /^ExecWithCheckOptions$/,
};

const SEQUENCE_ROUTINES = /^(currval_oid|do_setval|SetSequence)$/;
const GRANT_SEQUENCE =
  ". A sequence that is left behind the ids of a load would give them out again. " +
  "Grant this account USAGE and UPDATE on it, or leave the ids out.";

const UNKNOWN_AUTHORITY = /SELF_SIGNED_CERT|^UNABLE_TO_(VERIFY_LEAF_SIGNATURE|GET_ISSUER_CERT)/;
const GIVE_AUTHORITY =
  ". Unlike psql, pg checks the server's certificate under sslmode=require too. " +
  "Name the file of its certificate authority in the URL, as in ?sslmode=verify-full&sslrootcert=/path/to/ca.pem";

const SOCKET_CODE = /^(ECONN\w+|EPIPE|ETIMEDOUT|EHOST\w+|ENET\w+|EAI_AGAIN|ENOENT)$/;
/** pg reports these without a code. */
const SOCKET_MESSAGE = /^(Connection terminated|Client has encountered a connection error|timeout (exceeded|expired))/;

export function classify(error: unknown, prefix = ""): DatabaseError {
  if (error instanceof DatabaseError) return error;
  const { code, severity, detail, where, routine = "" } = error as Partial<Pg.DatabaseError>;
  const message = messageOf(error) || (code ?? "");
  if (severity === undefined) {
    const isSocket = SOCKET_CODE.test(code ?? "") || SOCKET_MESSAGE.test(message);
    const advice = UNKNOWN_AUTHORITY.test(code ?? "") ? GIVE_AUTHORITY : "";
    return new DatabaseError(isSocket ? "connection" : "fatal", code, prefix + message + advice, { cause: error });
  }
  const otherwise = ROW_ROUTINES[code ?? ""]?.test(routine) ? "data" : "fatal";
  const kind = KINDS.find(([pattern]) => pattern.test(code ?? ""))?.[1] ?? otherwise;
  const column = /^COPY .*?, column (.+?)(?::|$)/.exec(where ?? "")?.[1];
  const text = `${prefix}${column ? `Column "${column}": ` : ""}${message}${detail ? `. ${detail}` : ""}`;
  const advice = code === "42501" && SEQUENCE_ROUTINES.test(routine) ? GRANT_SEQUENCE : "";
  return new DatabaseError(kind, code, text + advice, { cause: error });
}

/** The first error that each client had between two queries, such as the server's reason for ending an idle session. */
const endings = new WeakMap<PoolClient, unknown>();

/** A listener for a client's errors. Without one, a connection lost between two queries is an uncaught exception. */
export function noteEnding(this: PoolClient, error: unknown): void {
  if (!endings.has(this)) endings.set(this, error);
}

/** The error to report for a failed query. Once a client has ended, pg says only that it cannot be queried. */
export function reasonFor(client: PoolClient, error: unknown): unknown {
  return SOCKET_MESSAGE.test(messageOf(error)) ? (endings.get(client) ?? error) : error;
}
