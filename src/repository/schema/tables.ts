import type { Dialect, SchemaDialect } from "../../database/dialect.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { BatchError } from "../../errors/errors.ts";

export const DEFAULT_TABLE_PREFIX = "BATCH_";

const NAMES = {
  schema: "SCHEMA",
  instance: "JOB_INSTANCE",
  execution: "JOB_EXECUTION",
  params: "JOB_EXECUTION_PARAMS",
  jobContext: "JOB_EXECUTION_CONTEXT",
  step: "STEP_EXECUTION",
  stepContext: "STEP_EXECUTION_CONTEXT",
  launch: "JOB_LAUNCH",
  lease: "LEASE",
  checkpoint: "CHECKPOINT",
  issuedKeys: "ISSUED_KEYS",
  trail: "FLOW_TRAIL",
  failure: "FAILURE",
  reject: "REJECT",
  replay: "REPLAY",
  replayRecord: "REPLAY_RECORD",
  backfill: "BACKFILL",
  lock: "RESOURCE_LOCK",
  partition: "STEP_PARTITION",
  partitionOwner: "PARTITION_OWNER",
  worker: "WORKER",
  queuedLaunch: "QUEUED_LAUNCH",
  flow: "FLOW",
  executionFlow: "EXECUTION_FLOW",
  flowOutcome: "FLOW_OUTCOME",
  sample: "STEP_SAMPLE",
  logLine: "LOG_LINE",
  schedule: "SCHEDULE",
  scheduleLease: "SCHEDULE_LEASE",
  recovery: "RECOVERY",
  unfinished: "UNFINISHED_INSTANCE",
  messageStep: "MESSAGE_STEP",
  purgedInstance: "PURGED_INSTANCE",
  purgedJob: "PURGED_JOB",
  work: "WORK_KEY",
  input: "INPUT",
  stagedOutput: "STAGED_OUTPUT",
  strayUpload: "STRAY_UPLOAD",
  outputSegment: "OUTPUT_SEGMENT",
  fileInbox: "FILE_INBOX",
  arrival: "ARRIVAL",
  watermark: "WATERMARK",
  alert: "ALERT",
  alertUnread: "ALERT_UNREAD",
  alertCursor: "ALERT_CURSOR",
  terms: "HANDSHAKE_TERMS",
  undoStep: "UNDO_STEP",
  // These are also in a business database.
  undoEntry: "UNDO_ENTRY",
  undoBlock: "UNDO_BLOCK",
  undoAlias: "UNDO_ALIAS",
  mark: "HANDSHAKE_MARK",
  inbox: "MESSAGE_INBOX",
  outbox: "MESSAGE_OUTBOX",
  tally: "SKIP_TALLY",
  keySnapshot: "KEY_SNAPSHOT",
  // These are in a business database.
  targetCheckpoint: "TARGET_CHECKPOINT",
  targetReject: "TARGET_REJECT",
} as const;

/** The repository's tables, ready to stand in SQL. */
export type Tables = Readonly<Record<keyof typeof NAMES, Sql>>;

/** Where the tables are. The prefix is not quoted, so its letter case counts as little as in Spring Batch. */
export interface Namespace {
  readonly schema: string | undefined;
  readonly prefix: string;
}

/** Reads a prefix such as `BATCH_` or `ops.BATCH_`. */
export function parsePrefix(tablePrefix: string): Namespace {
  const [, schema, prefix] = /^(?:([a-z_]\w*)\.)?([a-z_]\w{0,29})$/i.exec(tablePrefix) ?? [];
  if (prefix !== undefined) return { schema: schema?.toLowerCase(), prefix };
  throw new BatchError(
    "INVALID_TABLE_PREFIX",
    `A table prefix is up to 30 letters, digits and underscores, perhaps after a schema and a dot, not "${tablePrefix}".`,
  );
}

/** The full name of a table or sequence. With its schema, a user's `SET search_path` cannot hide it. */
export function qualify({ schema, prefix }: Namespace, name: string): Sql {
  return schema === undefined ? sql.raw(prefix + name) : sql`${sql.id(schema)}.${sql.raw(prefix + name)}`;
}

export function tablesIn(namespace: Namespace): Tables {
  const entries = Object.entries(NAMES).map(([key, name]) => [key, qualify(namespace, name)]);
  return Object.fromEntries(entries) as Tables;
}

/**
 * For each type, what gives the definitions of the named columns. `hex` holds a digest or a token of 32 characters,
 * `name` up to 100 characters, and `word` up to 10, as a status has.
 */
type Columns = Readonly<Record<"number" | "time" | "text" | "hex" | "name" | "word", (...names: string[]) => string[]>>;

/** The columns and statements in which migrations are written, in one database's SQL. Columns are NOT NULL unless `optional`. */
export interface Ddl extends Columns {
  readonly optional: Columns;
  readonly types: SchemaDialect;
  readonly qualified: (table: string) => string;
  /** The column of a table's generated key. */
  readonly id: (table: string) => string;
  /** What must be created before a table with a generated key. */
  readonly sequence: (table: string) => string[];
  /** The column that refers to another table's generated key, and has its name. */
  readonly refers: (table: string, role?: "PRIMARY KEY") => string;
  readonly table: (table: string, ...columns: (string | string[])[]) => string;
  readonly index: (table: string, by: string, columns: string) => string;
  /** Adds columns to a table, by one statement each. Each is `optional` or has a default, for the rows that are there. */
  readonly addColumns: (table: string, ...columns: (string | string[])[]) => string[];
}

/** How many characters of a long text an index holds. */
export const INDEXED_LENGTH = 200;

export function ddlOf(dialect: Dialect, namespace: Namespace): Ddl {
  const { schema } = dialect;
  const name = (table: string): string => dialect.textOf(qualify(namespace, table));
  const columns = (constraint: string): Columns => {
    const of =
      (type: string): Columns["text"] =>
      (...names) =>
        names.map((each) => `${each} ${type}${constraint}`);
    const { bigint, time, text, varchar } = schema;
    return {
      number: of(bigint),
      time: of(time),
      text: of(text),
      hex: of(varchar(32)),
      name: of(varchar(100)),
      word: of(varchar(10)),
    };
  };
  return {
    ...columns(" NOT NULL"),
    optional: columns(""),
    types: schema,
    qualified: name,
    id: (table) => `${table}_ID ${schema.generatedKey(name(`${table}_SEQ`))}`,
    sequence: (table) => (schema.usesSequences ? [`CREATE SEQUENCE ${name(`${table}_SEQ`)}`] : []),
    refers(table, role) {
      const key = `${table}_ID`;
      const constraint = schema.ignoresInlineReferences ? `, FOREIGN KEY (${key})` : "";
      return `${key} ${schema.bigint} NOT NULL${role ? ` ${role}` : ""}${constraint} REFERENCES ${name(table)} (${key})`;
    },
    table: (table, ...columns) =>
      `CREATE TABLE ${name(table)} (\n  ${columns.flat().join(",\n  ")}\n)${schema.tableOptions}`,
    index: (table, by, columns) => `CREATE INDEX ${namespace.prefix}${table}_BY_${by} ON ${name(table)} (${columns})`,
    addColumns: (table, ...columns) =>
      columns.flat().map((column) => `ALTER TABLE ${name(table)} ADD COLUMN ${column}`),
  };
}

/** Makes the table whose one row holds a schema's version. */
export function versionTable({ table, number, hex }: Ddl, name: string): string {
  return table(name, number("VERSION"), hex("REPOSITORY_ID"));
}
