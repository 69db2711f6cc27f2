import { DatabaseError } from "../../errors/errors.ts";
import type { Session } from "./session.ts";

/** Session variables, with their values as SQL. */
export type Settings = Readonly<Record<string, string>>;

/** What has to be known of a server before anything else is sent to it. */
export interface Server {
  /** The longest statement that it takes, in bytes. A longer one would close the connection. */
  readonly maxBytes: number;
  /** The setting under which it acknowledges a commit that a power cut would undo, if there is one. */
  readonly laxSetting: string | undefined;
  /** What each of our sessions is given. */
  readonly settings: Settings;
  /** Added for a cursor, whose session waits for as long as the rows before are being processed. */
  readonly cursorSettings: Settings;
  /** INSERT, in a form that keeps a zero in an AUTO_INCREMENT column. Users' own SQL may count on the opposite. */
  readonly insertVerb: string;
  /** LOAD DATA in the same form, where the server and the pool allow it. */
  readonly loadVerb: string | undefined;
  /** Whether it runs compound statements outside a procedure, and the pool takes their results. */
  readonly takesBlocks: boolean;
}

const VARIABLES = `show variables where variable_name in ('character_set_client', 'character_set_results',
  'innodb_flush_log_at_trx_commit', 'local_infile', 'log_bin', 'max_allowed_packet', 'sql_mode', 'sync_binlog',
  'transaction_isolation', 'version', 'session_track_state_change', 'idle_transaction_timeout')`;

const A_DAY = "86400";

const LOSSY_MODES = /^(EMPTY_STRING_IS_NULL|ALLOW_INVALID_DATES|)$/;

export async function describeServer(session: Session, isOurPool: boolean): Promise<Server> {
  const rows = await session.rows(VARIABLES);
  const variables = new Map(rows.map((row) => [String(row.Variable_name), String(row.Value)]));
  const get = (name: string): string => variables.get(name) ?? "";

  const charset = [get("character_set_client"), get("character_set_results")].find((each) => each !== "utf8mb4");
  if (charset !== undefined) {
    throw new DatabaseError(
      "fatal",
      undefined,
      `The connection's charset is ${charset}, which loses text. Use utf8mb4.`,
    );
  }
  const kept = get("sql_mode")
    .split(",")
    .filter((mode) => !LOSSY_MODES.test(mode));
  const modes = [...kept, "STRICT_ALL_TABLES", "NO_ENGINE_SUBSTITUTION"].join();
  const keepingZero = `sql_mode = '${modes},NO_AUTO_VALUE_ON_ZERO'`;
  const isMariadb = get("version").includes("MariaDB");
  const flushes = ["1", "3"].includes(get("innodb_flush_log_at_trx_commit"));
  const syncsLog = get("log_bin") !== "ON" || get("sync_binlog") === "1";
  return {
    maxBytes: Number(get("max_allowed_packet")) - 16,
    laxSetting: flushes ? (syncsLog ? undefined : "sync_binlog") : "innodb_flush_log_at_trx_commit",
    settings: {
      sql_mode: `'${modes}'`,
      time_zone: "'+00:00'",
      autocommit: "1",
      completion_type: "'NO_CHAIN'",
      // Every warning is read, and one that reports a clipped value may come after many that do not.
      max_error_count: "65535",
      // Each rounded decimal makes a note, and a chunk's notes could fill that list.
      sql_notes: "0",
      [variables.has("transaction_isolation") ? "transaction_isolation" : "tx_isolation"]: "'READ-COMMITTED'",
      // The server then flags a statement that sets a variable, even inside a procedure or a trigger.
      ...(variables.has("session_track_state_change") && { session_track_state_change: "1" }),
    },
    cursorSettings: {
      net_write_timeout: A_DAY,
      wait_timeout: A_DAY,
      ...(variables.has("idle_transaction_timeout") && {
        idle_transaction_timeout: A_DAY,
        idle_readonly_transaction_timeout: A_DAY,
      }),
    },
    insertVerb: isMariadb ? `set statement ${keepingZero} for insert` : `insert /*+ set_var(${keepingZero}) */`,
    takesBlocks: isMariadb && isOurPool,
    loadVerb:
      isMariadb && isOurPool && get("local_infile") === "ON" ? `set statement ${keepingZero} for load data` : undefined,
  };
}
