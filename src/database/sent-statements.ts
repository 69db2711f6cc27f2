import type { Column, Table } from "../domain/transaction.ts";

/** The rows of a `tx.insert`, one after another. */
export interface InsertedRows {
  readonly columns: readonly Column[];
  readonly values: readonly unknown[];
}

/** A table whose rows are added to be taken away again, as an outbox's are. Inserts into it are not noted. */
export interface QueueTable extends Table {
  readonly isQueue: true;
}

/** The distinct statements that a chunk's code has sent. Each has its rows, if it has only come from `tx.insert`. */
export class SentStatements extends Map<string, InsertedRows[] | undefined> {
  readonly note = (text: string, rows?: InsertedRows): void => {
    if (!rows) this.set(text, undefined);
    else if (this.has(text)) this.get(text)?.push(rows);
    else this.set(text, [rows]);
  };
}
