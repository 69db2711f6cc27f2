import type { Sql } from "../domain/sql.ts";
import type { DialectName } from "../domain/transaction.ts";
import { mysqlDialect } from "./mysql/mysql-dialect.ts";
import { postgresDialect } from "./postgres/postgres-dialect.ts";
import type { SchemaDialect } from "./schema-dialect.ts";
import { sqliteDialect } from "./sqlite/sqlite-dialect.ts";

/**
 * What a kind of database can do, and how its SQL is spelt. Code outside a driver's folder asks this, and never tests a
 * dialect's name. A dialect holds no connection and imports no driver, so all three are cheap to load.
 */
export interface Dialect {
  readonly name: DialectName;
  readonly schema: SchemaDialect;
  /** An INSERT, from its INTO on, that passes over a key which is taken, and does not lock that row against others. */
  insertIgnore(into: Sql): Sql;
  /** Deletes the rows that `from` selects. It is a FROM clause of `table` that ends in a LIMIT. */
  deleteLimited(table: Sql, from: Sql): Sql;
  /** Whether the planner leaps from value to value in an index to answer a GROUP BY. */
  readonly hasLooseIndexScan: boolean;
  /** Whether the planner may walk the primary key for an ORDER BY with a LIMIT, though another index fits the filter. */
  readonly prefersPrimaryKeyOrder: boolean;
  /** Whether the start of a long text is indexed as `left(column, length)`, which a query must then repeat. */
  readonly indexesTextByExpression: boolean;

  /** The database runs in this process, synchronously, with one write lock that a transaction holds until it ends. */
  readonly isEmbedded: boolean;
  /** Whether INSERT and UPDATE take a RETURNING clause. */
  readonly hasReturning: boolean;
  /** Whether a change of the schema is part of its transaction. Otherwise it commits by itself. */
  readonly hasTransactionalDdl: boolean;
  /** Ends a SELECT so that it locks its rows. It is empty where a transaction locks the whole database. */
  readonly forUpdate: Sql;
  /** The text of SQL that binds no values, with its names in this database's quotes. */
  textOf(sql: Sql): string;
  /**
   * Ends an INSERT so that a row whose `key` is taken gets the new values of `updated`, or is left alone if there are
   * none.
   */
  onConflict(key: readonly Sql[], updated: readonly Sql[]): Sql;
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
