import type { Sql } from "../domain/sql.ts";
import type { Column, DatabaseReader, DialectName, Table, ValueKind } from "../domain/transaction.ts";
import type { DatabaseTransaction } from "./database-transaction.ts";
import type { Database } from "./database.ts";
import { mysqlDialect } from "./mysql/mysql-dialect.ts";
import type { OpenTransaction, WatchedColumn } from "./open-transactions.ts";
import { postgresDialect } from "./postgres/postgres-dialect.ts";
import { sqliteDialect } from "./sqlite/sqlite-dialect.ts";

/**
 * What a kind of database can do, and how its SQL is spelt. Code outside a driver's folder asks this, and never tests a
 * dialect's name. A dialect holds no connection and imports no driver, so all three are cheap to load. It lists
 * only the peculiarities that it has.
 */
export interface Dialect {
  /** The database runs in this process, synchronously, with one write lock that a transaction holds until it ends. */
  readonly isEmbedded: boolean;
  /** Whether the server can be sent statements ahead of its answers, and so works through them while we are busy. */
  readonly takesPipelines?: true;
  /** Whether INSERT and UPDATE take a RETURNING clause. */
  readonly hasReturning: boolean;
  /** Whether a change of the schema is part of its transaction. Otherwise it commits by itself. */
  readonly hasTransactionalDdl: boolean;

  /** How the repository's tables are declared and found. */
  readonly schema: SchemaDialect;
  /** An INSERT, from its INTO on, that passes over a key which is taken, and does not lock that row against others. */
  insertIgnore(into: Sql): Sql;
  /** Deletes the rows that `from` selects. It is a FROM clause of `table` that ends in a LIMIT. */
  deleteLimited(table: Sql, from: Sql): Sql;
  /** Whether the planner leaps from value to value in an index to answer a GROUP BY. */
  readonly hasLooseIndexScan?: true;
  /** Whether the planner may walk the primary key for an ORDER BY with a LIMIT, though another index fits the filter. */
  readonly prefersPrimaryKeyOrder?: true;
  /** Whether the start of a long text is indexed as `left(column, length)`, which a query must then repeat. */
  readonly indexesTextByExpression?: true;

  /** Ends a SELECT so that it locks its rows. It is empty where a transaction locks the whole database. */
  readonly forUpdate: Sql;
  /** The text of SQL that binds no values, with its names in this database's quotes. */
  textOf(sql: Sql): string;
  /**
   * Ends an INSERT so that a row whose `key` is taken gets the new values of `updated`, or is left alone if there are
   * none.
   */
  onConflict(key: readonly Sql[], updated: readonly Sql[]): Sql;
  /** Replaces `onConflict` for users' tables where that would also fire on a clash in another unique index. */
  onKeyConflict?(key: readonly Sql[], updated: readonly Sql[]): Sql;
  /** Whether an upsert refuses a statement that has the same key in two rows. */
  readonly upsertNeedsDistinctKeys?: true;
  /** The equality operator to which null equals null. */
  readonly nullSafeEquals: Sql;
  /** Follows `forUpdate`, to pass over the rows that others have locked. */
  readonly skipLocked: Sql;

  /** The kinds of the database's types. The first pattern that a type matches counts. See {@link kindOf}. */
  readonly kinds: readonly (readonly [RegExp, ValueKind])[];
  /** Whether a column keeps any value as it is given, whatever its declared type. */
  readonly isLooselyTyped?: true;
  /** Whether a date may be `0000-00-00`. */
  readonly hasZeroDates?: true;
  /** Whether a column of integers takes 1.5, and stores 2 without a warning. */
  readonly roundsToInteger?: true;
  /** Turns values into what an insert would send for `column`, so that they compare exactly with what is stored. */
  operandFor(column: Column): (value: unknown) => unknown;
  /** Whether IN and a simple CASE compare the column's values as `=` does. */
  comparesInList(column: Column): boolean;
  /** Where arrays can be bound: a query that gives any number of rows, which `values` holds one after another. */
  readonly unnest?: (columns: readonly Column[], values: readonly unknown[]) => Sql;
  /** Where they cannot: an operand with the type of `column`, for a UNION, which does not convert it by itself. */
  castTo?(column: Column, operand: unknown): unknown;
  /** A hash of the columns that is never negative or null. Stored partition plans depend on it, so it cannot change. */
  hashOf(columns: Sql): Sql;
  /** The database's clock, `ago` milliseconds back, as `column` keeps a time. One without a zone is in UTC. */
  clock(column: Column, ago: number): Sql;
  /** The time in `column`, `later` milliseconds on, in a form that can be compared with `clock`. */
  timeIn(column: Column, later: number): Sql;

  /** The value of `column`, which `name` refers to, as text that loses nothing. Undo records hold it, so it cannot change. */
  exactText(column: Column, name: Sql): Sql;
  /** What to give `operandFor`, or `unnest`, for that value again. */
  fromExactText(column: Column, text: string): unknown;
  /** Such a text as a person would write the value, where the two differ. */
  shownText?(text: string): string;
  /** A number below 2^32 for the transaction that last wrote a row, which any later write changes. */
  readonly rowStamp?: Sql;
  /**
   * A query of the foreign keys that refer to a table, which the user calls `name`. For each column it gives the key's
   * `name`, the `child` table, its `own` column, the one `referred` to, whether a delete `cascades` or sets values,
   * and whether an update `clears` them, by SET NULL or SET DEFAULT.
   */
  foreignKeysTo(table: Table, name: string): Sql;
  /** Says how a plain write to a table may replace or drop rows without a word, if it may. */
  replacesRows?(database: DatabaseReader, name: string): Promise<string | undefined>;

  /** Whether a comparison of rows, as in `(a, b) > (1, 2)`, can use a range of an index. */
  readonly indexesRowComparison: boolean;
  /** Whether only a test of a single column lets the planner leave out a table's partitions. */
  readonly prunesBySingleColumn?: true;
  /** Whether a query gives only some digits of a `float` column, unless that is cast to a double. */
  readonly shortensFloats?: true;
  /** A setting for the transaction of a query with thousands of terms, which would otherwise be slow to plan. */
  readonly beforeLongQuery?: Sql;
  /**
   * Says why a key's column cannot be paged by, where some types sort in one order and compare in another. `from` is
   * what follows FROM, and ends in a WHERE clause. `column` is missing for a query.
   */
  orderFlaw?(database: DatabaseReader, from: Sql, name: Sql, column: Column | undefined): Promise<string | undefined>;

  /** The work of other sessions that may yet commit a value which it has already drawn. It throws if that cannot be known. */
  openTransactions(database: Database, watched: WatchedColumn): Promise<OpenTransaction[]>;
  /** A query of an `id` that changes when the numbers of a serial column may have started again, as by TRUNCATE. */
  numbering?(table: Table, column: Column): Sql;
  /** A query of the `last` number that a serial column has drawn, as text. It is missing or has no row if that is unknown. */
  lastDrawn(database: Database, table: Table, column: Column): Promise<Sql | undefined>;
  /**
   * A query of how far the log is `written`, with the `name` of each standby and how far it has `replayed`, the slowest
   * first. It gives a row even without a standby. One that the account may not see `isHidden`.
   */
  readonly replication?: Sql;
  /** A query of one row that is equal for two connections only if they reach one database. A restart may change it. */
  readonly identity: Sql;
  /** A query of the `name` of each table in the current schema. */
  readonly tableNames: Sql;
  /** The columns of a table's unique indexes, in order, without the indexes that cover only some of its rows. */
  indexedColumns(database: DatabaseReader, table: Table): Promise<IndexedColumn[]>;
  /** A query of each {@link Definition} whose name is in the list. */
  definitions(names: Sql): Sql;
  /** The database's own range partitions of a table, which the user calls `name`. `filter` is a WHERE clause. */
  rangePartitions?(database: DatabaseReader, table: Table, name: string, filter: Sql): Promise<RangePartition[]>;
  /** The cause and the remedy, for a table that is not `durable`. */
  whyNotDurable?(table: Table): string;
  /** On a server: points a URL at `schema`, and gives the statement that drops the schema with all its tables. */
  useSchema?(url: URL, schema: string): { readonly drop: Sql };
}

export interface IndexedColumn {
  /** `PRIMARY` for the primary key. */
  readonly index: string;
  /** Null for an expression. */
  readonly column: string | null;
  /** Whether the index has another collation, under which two values may differ that are equal in a query. */
  readonly admitsTies: boolean;
}

/** SQL that the database runs in place of a name, or when a table of that name is written to. */
export interface Definition {
  /** In lower case. For a trigger, it is that of its table. */
  readonly name: string;
  readonly kind: "view" | "routine" | "trigger";
  /** Null if the account may not see it. */
  readonly text: string | null;
  /** For a trigger, some text with the verbs that fire it. */
  readonly events: string;
}

interface RangePartition {
  readonly name: string;
  /** What follows FROM to read its rows alone. It ends in a WHERE clause. */
  readonly from: Sql;
  /** A default partition has the rows before, between and after the others. */
  readonly isDefault: boolean;
}

const DIALECTS: Readonly<Record<DialectName, Dialect>> = {
  sqlite: sqliteDialect,
  postgres: postgresDialect,
  mysql: mysqlDialect,
};

/** The dialect of a database, a driver or a transaction, each of which carries only its name. */
export function dialectOf({ dialect }: { readonly dialect: DialectName }): Dialect {
  return DIALECTS[dialect];
}

/** The kind of the values in a column of that type. */
export function kindOf({ kinds }: Dialect, type: string): ValueKind {
  return kinds.find(([pattern]) => pattern.test(type))?.[1] ?? "other";
}

/** How a kind of database spells, finds and locks the tables that Batchwright makes for itself. */
export interface SchemaDialect {
  readonly bigint: string;
  readonly time: string;
  readonly text: string;
  readonly bytes: string;
  /** The statement that keeps a column from being compressed, where it would be. It is safe to repeat. */
  readonly uncompressed?: (table: string, column: string) => string;
  /** For text of any length that is part of a key. */
  readonly keyText: string;
  readonly flag: string;
  readonly varchar: (length: number) => string;
  /** Stands in an index for a `text` column, where only its first `length` characters can be indexed. */
  readonly textPrefix: (column: string, length: number) => string;
  /** The type of a generated primary key. It draws from `sequence` if the dialect `usesSequences`. */
  readonly generatedKey: (sequence: string) => string;
  readonly usesSequences?: true;
  /** Whether REFERENCES in a column's definition is accepted and then ignored. */
  readonly ignoresInlineReferences?: true;
  /** Whether a table must be built anew to be given a primary key. */
  readonly cannotAddPrimaryKey?: true;
  /** What follows the columns of a CREATE TABLE. */
  readonly tableOptions: string;
  /** An expression for 32 random hexadecimal digits. */
  readonly randomId: string;
  /** A query of the `schema` in which a table is or would be made, and of whether it is `found`. */
  readonly locate: (schema: string | undefined, table: string) => Sql;
  /** Makes all who would change the tables take turns, where a transaction does not do that by itself. */
  readonly lock?: (tx: DatabaseTransaction, schema: string | undefined) => Promise<unknown>;
  /**
   * A query of the `name` of what may be there ahead of its version: `table.primary` for each primary key and, without
   * transactional DDL, each `table` of ours, `table.column` and `table.index`.
   */
  readonly madeBefore?: (schema: string | undefined) => Sql;
}
