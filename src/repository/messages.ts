import { hash } from "node:crypto";
import type { Database } from "../database/database.ts";
import { dialectOf } from "../database/dialect.ts";
import type { PostedMessage } from "../domain/message.ts";
import { databaseErrorKind } from "../domain/retry.ts";
import type { StepScope } from "../domain/scope.ts";
import { sql, type Sql } from "../domain/sql.ts";
import type { Transaction } from "../domain/transaction.ts";
import { DatabaseError, JobDefinitionError } from "../errors/errors.ts";
import type { Tables } from "./schema/tables.ts";

/** The inbox, the outbox and the tally of skips in the database on which a step's transactions run. */
export interface MessageStore {
  readonly database: Database;
  readonly tables: Pick<Tables, "inbox" | "outbox" | "tally">;
}

const MESSAGE_STORE = Symbol.for("batchwright.messageStore");

/** The part of a scope from which {@link messageStoreOf} gets the store back. */
export function messageScope(store: MessageStore): object {
  return { [MESSAGE_STORE]: store };
}

export function messageStoreOf(scope: StepScope): MessageStore {
  if (MESSAGE_STORE in scope) return scope[MESSAGE_STORE] as MessageStore;
  throw new JobDefinitionError("A reader or writer of messages works only inside a step, with the step's own scope.");
}

/** Queues rows for one of the two tables. `types` has the name and the type of each column. */
function insertRows(tx: Transaction, table: Sql, types: Record<string, string>, values: readonly unknown[]): void {
  const columns = Object.entries(types).map(([name, type]) => ({ name, type, nullable: false, generated: false }));
  const name = dialectOf(tx).textOf(table);
  tx.insert({ name, columns, bulkLoadable: true, durable: true }, columns, values);
}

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

/** The MESSAGE column, as JSON. A body is in `text` or in `base64`. */
interface StoredMessage extends Omit<PostedMessage, "body" | "ordinal"> {
  readonly text?: string;
  readonly base64?: string;
}

const PAGE_SIZE = 1000;

/** The messages of one writer that have committed, and that the broker is not known to have. */
export class Outbox {
  readonly #store: MessageStore;
  readonly #id: string;

  constructor(store: MessageStore, id: string) {
    this.#store = store;
    this.#id = id;
  }

  post(tx: Transaction, messages: readonly PostedMessage[]): void {
    const values = messages.flatMap(({ body, ordinal, id, routingKey, headers, contentType }) => {
      const content = typeof body === "string" ? { text: body } : { base64: Buffer.from(body).toString("base64") };
      const stored: StoredMessage = { id, routingKey, headers, contentType, ...content };
      return [this.#id, ordinal, JSON.stringify(stored)];
    });
    insertRows(tx, this.#store.tables.outbox, { outbox_id: "text", ordinal: "bigint", message: "text" }, values);
  }

  /** Gives all that has committed to `send`, in order, and removes each page once that has resolved. */
  async drain(send: (messages: readonly PostedMessage[]) => Promise<void>): Promise<void> {
    const { database, tables } = this.#store;
    for (let after = 0; ;) {
      const rest = sql`from ${tables.outbox} where outbox_id = ${this.#id} and ordinal > ${after}`;
      const rows = await database.query<{ ordinal: number; message: string }>(sql`
        select ordinal as ordinal, message as message ${rest} order by ordinal limit ${sql.raw(String(PAGE_SIZE))}`);
      const last = rows.at(-1)?.ordinal;
      if (last === undefined) return;
      await send(
        rows.map(({ ordinal, message }) => {
          const { id, routingKey, headers, contentType, text, base64 = "" } = JSON.parse(message) as StoredMessage;
          return { id, ordinal, routingKey, headers, contentType, body: text ?? Buffer.from(base64, "base64") };
        }),
      );
      await database.execute(sql`delete ${rest} and ordinal <= ${last}`);
      if (rows.length < PAGE_SIZE) return;
      after = last;
    }
  }
}
