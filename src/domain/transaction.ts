import type { Awaitable } from "../runtime/awaitable.ts";
import type { Row, Sql, SqlTag } from "./sql.ts";

export const DIALECT_NAMES = ["sqlite", "postgres", "mysql"] as const;

export type DialectName = (typeof DIALECT_NAMES)[number];

export interface Column {
  readonly name: string;
  /** The type as the database names it. For a domain, it is the type on which that is built. */
  readonly type: string;
  readonly nullable: boolean;
  /** Whether `select *` leaves it out. */
  readonly invisible?: boolean | undefined;
  /** Whether the database always computes the value itself. */
  readonly generated: boolean;
  /** Set if it takes a value in an insert, but never in an update. */
  readonly isAlwaysIdentity?: boolean;
  /** How many digits after the point a decimal or a time keeps, or how many bits a bit string has, where that is fixed. */
  readonly size?: number | undefined;
  /** Set if the catalogue shows that empty text is no value of the type, as for a UUID or most enums. */
  readonly refusesEmpty?: boolean;
  /** The sequence that gives the column its default, where that does not move by itself past an id that is inserted. */
  readonly sequence?: string | undefined;
  /** Set if this account may not read that sequence. */
  readonly hidesSequence?: boolean;
  /** What the values are made of, if they are arrays, ranges or composites. */
  readonly parts?: TypeParts | undefined;
}

/** A type that holds others: a composite its fields in order, and any other form just one. A plain type is its name. */
export interface TypeParts {
  readonly form: "array" | "range" | "multirange" | "composite";
  readonly of: readonly (TypeParts | string)[];
}

/** What a column's values are, in the terms that all stores share. An `instant` has a zone, and a `timestamp` has none. */
export type ValueKind =
  | "text"
  | "integer"
  | "decimal"
  | "float"
  | "boolean"
  | "date"
  | "time"
  | "timestamp"
  | "instant"
  | "json"
  | "bytes"
  | "bits"
  | "array"
  | "other";

/** What a database's catalogue says about a table or view. */
export interface Table {
  /** The quoted name, ready to stand in SQL. */
  readonly name: string;
  readonly columns: readonly Column[];
  /** Whether the database's bulk load gives the same result here as INSERT does. */
  readonly bulkLoadable: boolean;
  /** False if the database empties the table after a crash of its own, or cannot roll back a write to it. */
  readonly durable: boolean;
}

/** Names a database other than the repository's. It holds no connection, so a job's definition can carry it. */
export interface DatabaseRef {
  /** A URL, or the application's own pool. */
  readonly source: string | object;
}

/** One run of a query, whose rows are taken a few at a time. It holds a connection until it is closed. */
export interface Cursor {
  /** Up to `limit` rows, and none only at the end. It throws if the connection is lost. Calls must not overlap. */
  fetch(limit: number): Awaitable<Row[]>;
  close(): Awaitable<void>;
}

/** A database outside any chunk's transaction. It can be read, and cannot be written. */
export interface DatabaseReader {
  readonly dialect: DialectName;
  /** Runs a query that changes nothing. It sees what has been committed. */
  readonly sql: SqlTag;
  /** Starts a query or procedure that changes nothing, and whose rows may be too many for memory. */
  cursor(query: Sql): Promise<Cursor>;
  /** Looks a table up by its name, as in `orders` or `sales.orders`. Fails if there is none. */
  table(name: string): Promise<Table>;
}

/**
 * The transaction of one chunk or tasklet call. What is written through it commits with the checkpoint, or not at all.
 *
 * After a statement fails it refuses all others, and it cannot be committed or rolled back by hand.
 */
export interface Transaction {
  readonly dialect: DialectName;
  /** Binds its values, runs the statement and resolves to the rows. */
  readonly sql: SqlTag;
  /** The driver's connection under the same guards, for query builders: that of pg, mysql2 or better-sqlite3. */
  readonly connection: unknown;
  /**
   * Queues rows for the fastest form of INSERT that the table allows. They are sent before the next statement or
   * together with the commit, and an error surfaces there. `values` holds the rows one after another. `onConflict` is
   * a clause without values that ends the statement, such as `on conflict do nothing`.
   */
  insert(table: Table, columns: readonly Column[], values: readonly unknown[], onConflict?: Sql): void;
  /** Queues a statement whose result is not needed. It is sent, and may fail, as those of `insert` are. */
  defer(statement: Sql): void;
  /** Runs `work`. If it throws, its statements alone are undone, and the transaction can go on. One at a time. */
  savepoint<T>(work: () => Awaitable<T>): Promise<T>;
  /** Calls `undo` if what has been written up to here is rolled back. For state kept outside the database. */
  onRollback(undo: () => void): void;
  /** Calls `action` once this transaction has committed. A crash can come between the two. */
  onCommit(action: () => Awaitable<void>): void;
}
