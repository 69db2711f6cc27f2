import type { Awaitable } from "../runtime/awaitable.ts";
import { DatabaseError } from "../errors/errors.ts";
import type { Row, Rows, Sql } from "../domain/sql.ts";
import type { Column, Cursor, DialectName, Table } from "../domain/transaction.ts";
import type { Control } from "./script.ts";
import type { ItemLayout } from "./row-encoder.ts";
import type { RowMeter } from "./rows.ts";
import type { SandboxRules } from "./sandbox/sandbox-rules.ts";

/** One statement, with its values in the form that the driver sends. */
export interface Statement {
  readonly text: string;
  readonly values: readonly unknown[];
  /** The rows of a COPY or LOAD DATA. */
  readonly data?: Buffer;
  /** For an INSERT: the columns that its values are for, in turn, so that an error can name one. */
  readonly columns?: readonly Column[];
  /** Whether it is one of ours that runs so often that it is worth preparing on the server. */
  readonly frequent?: boolean;
  /** Whether it may give many rows. It is the only statement of its round trip that gives any. */
  readonly long?: boolean;
  /** Set on a query whose rows are kept only as far as this admits them. */
  readonly meter?: RowMeter;
  /** Set on an UPDATE that must match a row. If it does not, nothing after it runs, and OwnershipLostError is thrown. */
  readonly fence?: boolean;
  /** Set on a query that divides by zero if what the statements after it rely on is not so. It gives the error to throw. */
  readonly asserts?: () => Error;
}

/** The levels that are stricter than read committed, which is the default. */
export type Isolation = "repeatable read" | "serializable";

export interface BeginOptions {
  readonly isolation?: Isolation | undefined;
  /** Marks the transaction as its owner's, in words, so that a successor can end it. See {@link Driver.evict}. */
  readonly tag?: string | undefined;
  /** For the repository's own transactions, which run no user code: the server ends one that stalls. */
  readonly brief?: boolean | undefined;
  /** Takes a connection kept for heartbeats, which must not wait behind chunks. */
  readonly urgent?: boolean | undefined;
  /** All the statements of a transaction that will do nothing but `commit` them. */
  readonly whole?: readonly Statement[] | undefined;
  /** The transaction is no more than the few statements of ours that come with its commit. */
  readonly bare?: boolean;
  /** Its owner has other work to do while it commits, none of which writes to the database. */
  readonly background?: boolean | undefined;
  /** It has no statement at all, and will do nothing but commit. */
  readonly isEmpty?: boolean;
  /**
   * Given for a tasklet, which may change the schema. Where that commits by itself, it is done only while this fence
   * holds in another transaction.
   */
  readonly schemaFence?: Statement | undefined;
}

/** A connection inside a transaction. */
export interface Connection {
  /** The library's own object. */
  readonly native: unknown;
  /** False once the database has ended the transaction by itself, after which no savepoint can save it. */
  readonly intact: boolean;
  /** Runs statements in order, in one round trip, until one fails. Returns the rows of the last. */
  run(statements: readonly Statement[]): Awaitable<Rows>;
  /** Lends `native` to `work`, on a connection that others use too and that must keep them out meanwhile. */
  lend?<T>(work: (native: unknown) => Promise<T>): Promise<T>;
  /** As `run`, with COMMIT after them in that round trip. On success the connection is given back. */
  commit(statements: readonly Statement[]): Awaitable<Rows>;
  /**
   * While this transaction's commit is on its way, begins the next one behind it, with the same options and with
   * `statements`, so that the server never waits for us. If the commit succeeds, it resolves to the new connection,
   * whose first statements must be those same ones. If it fails, they are rolled back too.
   */
  follow?(statements: readonly Statement[]): Promise<Connection | undefined> | undefined;
  /** Starts on statements at once. An error among them is that of the next `run` or `commit`. */
  send?(statements: readonly Statement[]): void;
  /** Has the session closed when this transaction ends, because it holds state that must not reach its next user. */
  discard(): void;
  /**
   * The statements that undo what user SQL has set in the session. They run just before the checkpoint's, in the same
   * round trip, so that a setting reaches neither those nor a later transaction.
   */
  resetSession?(): readonly Statement[];
  /** Gives the connection back. With `atOnce`, it does not wait for a statement that is running. Never throws. */
  rollback(atOnce: boolean): Awaitable<void>;
}

export interface ResultColumn {
  readonly name: string;
  /** Whether it is a float, of which the server prints only some digits. */
  readonly isShortened: boolean;
}

/** One statement of a user's script, and what it would do besides reading and writing. */
export interface UserStatement {
  readonly text: string;
  readonly control: Control;
  /** Whether it may leave state in the session that only closing the connection is sure to remove. */
  readonly altersSession: boolean;
  /** Why it may not run, if it may not. */
  readonly refusal?: string | undefined;
}

/** What `tx.connection` is built on. `recovers` marks a statement that rolls back to a savepoint. */
export interface Guard {
  /** The statements to run in place of `script`. It throws if one of them would end the transaction. */
  vet(script: string): { readonly text: string; readonly recovers: boolean }[];
  /** Keeps the transaction from committing, and returns the error to throw. */
  refuse(message: string): Error;
  lend<T>(use: (native: unknown) => Promise<T>, recovers: boolean): Promise<T>;
  lendNow<T>(use: (native: unknown) => T, recovers: boolean): T;
}

/** An open database: all that needs its library or a connection. How its SQL is spelt is its `Dialect`'s job. */
export interface Driver {
  readonly dialect: DialectName;
  /** Where the database is, without a password. */
  readonly location: string;
  /** The path of an embedded database. */
  readonly file?: string;
  /** The database's own clock, as a timestamp in UTC. */
  readonly now: Sql;
  compile(sql: Sql): Statement;
  /** Splits a script that user code has given. */
  parse(script: string): readonly UserStatement[];
  /** Makes `tx.connection`: an object like the library's connection, whose statements go through `guard`. */
  guardedConnection(guard: Guard): object;
  /** Where user SQL can take on a role with fewer rights: what goes around a statement of ours in mid-transaction. */
  readonly ownRole?: { readonly enter: Statement; readonly leave: Statement };
  /** The statements that insert rows fastest. `values` holds the rows one after another. */
  insert(table: Table, columns: readonly Column[], values: readonly unknown[], onConflict?: string): Statement[];
  /** The same straight from items, for columns without a sequence. It gives nothing where they must be made rows first. */
  insertItems?(table: Table, layout: ItemLayout, items: readonly object[]): Statement[] | undefined;
  /** Statements that check deferred constraints now, and leave them deferred. */
  readonly checkDeferred: readonly Statement[];
  begin(options: BeginOptions): Awaitable<Connection>;
  /** Begins without waiting, for `tx.connection` where the library is synchronous. It throws if the lock is taken. */
  beginNow?(): Connection;
  /** Begins on a connection that can `send`, if one is free just now. It has no `native`. */
  beginEarly?(): Connection | undefined;
  /** Runs a query that may change nothing, outside any transaction of ours. */
  read(statement: Statement): Awaitable<Rows>;
  /** The same, on a connection of its own, for rows that are taken a few at a time. */
  cursor(statement: Statement): Awaitable<Cursor>;
  /** The columns of a query's result. Only where `read` can give less of a value than is stored. */
  describe?(statement: Statement): Promise<ResultColumn[]>;
  /** `read` runs the queries of the catalogue, where a table may have been made in a transaction that is still open. */
  table(name: string, read?: Driver["read"]): Awaitable<Table | undefined>;
  /** For a dry run. */
  sandboxRules(): Promise<SandboxRules>;
  /**
   * Lets a pool of our own grow to `wanted` connections. The application's pool is left as it is. Says how many can be
   * open at once in this pool, and how many the server would still admit from all of this process's pools.
   */
  widen(wanted: number): Awaitable<{ readonly pool: number; readonly server: number }>;
  /** Ends the open transactions whose tag starts with the words of `tag`, where the database can. */
  evict(tag: string): Awaitable<void>;
  /** Says what an error of the library means. */
  classify(error: unknown): DatabaseError;
  close(): Awaitable<void>;
}

export const ACQUIRE_TIMEOUT_MS = 10_000;

/** A passing fault, which is waited out as a lost connection is. */
export function noFreeConnection(): DatabaseError {
  const message = "No connection of the pool came free within 10 s. Make the pool larger, or run fewer jobs at once.";
  return new DatabaseError("connection", undefined, message);
}

export function statement(text: string): Statement {
  return { text, values: [] };
}

export function frequent(text: string): Statement {
  return { text, values: [], frequent: true };
}

/** `rowCount` is not enumerable, so that rows compare equal to a plain array. */
export function withRowCount(rows: Row[], rowCount: number): Rows {
  return Object.defineProperty(rows, "rowCount", { value: rowCount }) as Rows;
}

/** An integer as a number where that is exact, and otherwise as it is. */
export function narrow(integer: bigint): number | bigint {
  return integer >= -MAX_SAFE && integer <= MAX_SAFE ? Number(integer) : integer;
}

const MAX_SAFE = BigInt(Number.MAX_SAFE_INTEGER);
