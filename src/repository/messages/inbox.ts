import { hash } from "node:crypto";
import { databaseErrorKind } from "../../domain/error-kinds.ts";
import { DatabaseError } from "../../errors/errors.ts";
import { sql } from "../../domain/sql.ts";
import type { Transaction } from "../../domain/transaction.ts";
import { insertRows, type MessageStore } from "./message-store.ts";

/** The ids of the messages from one source whose chunks have committed. */
export class Inbox {
  readonly #store: MessageStore;
  readonly #source: string;
  readonly #keepFor: number;

  constructor(store: MessageStore, source: string, keepFor: number) {
    this.#store = store;
    this.#source = digest(source);
    this.#keepFor = keepFor;
  }

  /** A hash has one length and no letter case, so any id is kept exactly in any database. */
  keyOf(id: string): string {
    return digest(this.#source + id);
  }

  /** Those of `keys` that have committed. */
  async known(keys: readonly string[]): Promise<string[]> {
    if (keys.length === 0) return [];
    const { database, tables } = this.#store;
    const rows = await database.query<{ id: string }>(sql`
      select message_key as id from ${tables.inbox} where message_key in (${sql.join(keys)})`);
    return rows.map(({ id }) => id);
  }

  /** Adds keys in the chunk's transaction, and forgets old ones faster than new ones come. */
  async record(tx: Transaction, keys: readonly string[]): Promise<void> {
    if (keys.length === 0) return;
    const { inbox } = this.#store.tables;
    const now = Date.now();
    insertRows(
      tx,
      inbox,
      { message_key: "text", source_key: "text", received_ms: "bigint" },
      keys.flatMap((key) => [key, this.#source, now]),
    );
    const expired = await tx.sql<{ id: string }>`
      select message_key as id from ${inbox} where source_key = ${this.#source} and received_ms < ${now - this.#keepFor}
      order by received_ms limit ${sql.raw(String(2 * keys.length))}`.catch((error: unknown) => {
      if (databaseErrorKind(error) !== "data") throw error;
      // The primary key refused a message that another consumer has committed since the look-up. Conflicts are retried.
      throw new DatabaseError("conflict", undefined, "A message of this chunk has been committed meanwhile.");
    });
    if (expired.length > 0)
      await tx.sql`delete from ${inbox} where message_key in (${sql.join(expired.map(({ id }) => id))})`;
  }
}

function digest(text: string): string {
  return hash("sha256", text, "hex").slice(0, 32);
}
