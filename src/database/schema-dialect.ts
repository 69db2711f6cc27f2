import type { Sql } from "../domain/sql.ts";
import type { DatabaseTransaction } from "./database-transaction.ts";

/** How a kind of database spells, finds and locks the tables that Batchwright makes for itself. */
export interface SchemaDialect {
  readonly bigint: string;
  readonly time: string;
  readonly text: string;
  /** For text of any length that is part of a key. */
  readonly keyText: string;
  readonly flag: string;
  readonly varchar: (length: number) => string;
  /** Stands in an index for a `text` column, where only its first `length` characters can be indexed. */
  readonly textPrefix: (column: string, length: number) => string;
  /** The type of a generated primary key. It draws from `sequence` if the dialect `usesSequences`. */
  readonly generatedKey: (sequence: string) => string;
  readonly usesSequences: boolean;
  /** Whether REFERENCES in a column's definition is accepted and then ignored. */
  readonly ignoresInlineReferences: boolean;
  /** What follows the columns of a CREATE TABLE. */
  readonly tableOptions: string;
  /** An expression for 32 random hexadecimal digits. */
  readonly randomId: string;
  /** A query of the `schema` in which a table is or would be made, and of whether it is `found`. */
  readonly locate: (schema: string | undefined, table: string) => Sql;
  /** Makes all who would change the tables take turns, where a transaction does not do that by itself. */
  readonly lock?: (tx: DatabaseTransaction, schema: string | undefined) => Promise<unknown>;
  /** Without transactional DDL: a query of the `name` of each table and index that an interrupted migration has made. */
  readonly madeBefore?: (schema: string | undefined) => Sql;
}
