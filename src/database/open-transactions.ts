import type { Column, Table } from "../domain/transaction.ts";
import { BatchError } from "../errors/errors.ts";

/** Work of another session that may have drawn a value for a column, and has yet to commit it. */
export interface OpenTransaction {
  /** The same for as long as it is open. */
  readonly id: string;
  /** Null for a prepared transaction, which has left its session. */
  readonly session: string | null;
  /** It may go on in a later stage under another id: a statement as a transaction, and that as a prepared one. */
  readonly stage: "statement" | "transaction" | "prepared";
  /** An instant, in milliseconds, before any that it can write into the table, if the server can tell. */
  readonly notBefore?: number | null;
}

export interface WatchedColumn {
  readonly table: Table;
  readonly column: Column;
  /** A time of the database's clock. Work that began later need not be listed. */
  readonly at: string;
}

const STAGES = ["statement", "transaction", "prepared"];

/** Those of the transactions open `now` that are, or may have grown out of, the `earlier` ones. */
export function stillOpen(earlier: readonly OpenTransaction[], now: readonly OpenTransaction[]): OpenTransaction[] {
  const follows = (next: OpenTransaction, first: OpenTransaction): boolean =>
    STAGES.indexOf(next.stage) > STAGES.indexOf(first.stage) && (next.session ?? first.session) === first.session;
  return now.filter((next) => earlier.some((first) => next.id === first.id || follows(next, first)));
}

export function cannotTell({ table, column }: WatchedColumn, why: string): BatchError {
  return new BatchError(
    "WATERMARK_UNSAFE",
    `A watermark on "${column.name}" of ${table.name} could lose rows: ${why}.`,
  );
}
