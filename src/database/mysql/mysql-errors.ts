import { DatabaseError, messageOf, type DatabaseErrorKind } from "../../errors/errors.ts";

export const DUPLICATE_KEY = 1062;
export const LOCK_WAIT_TIMEOUT = 1205;
/** The answer to SAVEPOINT in a transaction that has used an Aria table. */
export const NO_SAVEPOINTS = 1178;
/** The warning that a rollback could not undo a change to a table without transactions. */
export const NOT_ROLLED_BACK = 1196;
/** The answer to a statement that would end an XA transaction. */
export const WOULD_COMMIT = 1399;
/** The answer to a statement that needs a global privilege. */
export const NEEDS_PRIVILEGE = 1227;
export const READ_ONLY_TRANSACTION = 1792;

// From 3000 up the two servers number their errors differently, so those are told by SQLSTATE where that is enough.
const KINDS: readonly (readonly [DatabaseErrorKind, numbers: readonly number[], state?: RegExp])[] = [
  ["conflict", [1020, LOCK_WAIT_TIMEOUT, 1213, 1412, 1613, 1614, 3572], /^40001/],
  ["connection", [1040, 1053, 1180, 1203, 1317, 1927], /^08S01/],
  ["raised", [1644]],
  // An ambiguous column has the SQLSTATE of a broken constraint.
  ["fatal", [1052]],
  // A warning has no SQLSTATE, so the errors that IGNORE turns into warnings are listed by number.
  [
    "data",
    [1048, DUPLICATE_KEY, 1118, 1263, 1264, 1265, 1292, 1366, 1369, 1406, 1411, 1452, 1526, 3819, 4025],
    /^2[23]/,
  ],
];

const SOCKET_CODE = /^(ECONN\w+|EPIPE|ETIMEDOUT|EHOST\w+|ENET\w+|EAI_AGAIN|ENOENT|PROTOCOL_\w+|POOL_\w+)$/;

/** MariaDB sends nothing before it closes an idle session. */
const SILENT_ENDINGS =
  " (the server gave no reason, as after a KILL, or past wait_timeout or idle_transaction_timeout)";

const GIVE_AUTHORITY = ". Name the file of the server's certificate authority in the variable NODE_EXTRA_CA_CERTS";

export function kindOf(errno: number, sqlState = ""): DatabaseErrorKind {
  return (
    (KINDS.find(([, numbers]) => numbers.includes(errno)) ?? KINDS.find(([, , state]) => state?.test(sqlState)))?.[0] ??
    "fatal"
  );
}

interface LibraryError {
  readonly code?: string | number;
  readonly errno?: number;
  readonly sqlState?: string;
  readonly fatal?: boolean;
  sql?: string;
}

export function errnoOf(error: unknown): number | undefined {
  const { errno, sqlState } = error as LibraryError;
  return sqlState === undefined ? undefined : errno;
}

export function classify(error: unknown, prefix = ""): DatabaseError {
  if (error instanceof DatabaseError) return error;
  // The statement holds its values, perhaps those of a whole chunk, which must not reach a log.
  delete (error as LibraryError).sql;
  const { code, sqlState, fatal } = error as LibraryError;
  const errno = errnoOf(error);
  const message = prefix + (messageOf(error) || String(code));
  if (errno === undefined) {
    // The library gives a closed connection no code, and the server's last words on an idle one their number.
    const isLost = typeof code === "string" ? SOCKET_CODE.test(code) : fatal === true;
    const isUntrusted = code === "HANDSHAKE_SSL_ERROR" && /self.signed|unable to (verify|get)/.test(message);
    const isSilent = code === "PROTOCOL_CONNECTION_LOST" || code === "ECONNRESET";
    const hint = isSilent ? SILENT_ENDINGS : isUntrusted ? GIVE_AUTHORITY : "";
    return new DatabaseError(isLost ? "connection" : "fatal", code?.toString(), message + hint, { cause: error });
  }
  const advice = errno === READ_ONLY_TRANSACTION ? " (scope.database is read-only: write through tx)" : "";
  // MySQL says so before it closes an idle session. MariaDB has another use for the number.
  const kind = errno === 4031 && /inactivity/.test(message) ? "connection" : kindOf(errno, sqlState);
  return new DatabaseError(kind, String(errno), message + advice, { cause: error });
}
