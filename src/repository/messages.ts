import { hash } from "node:crypto";
import type { Database } from "../database/database.ts";
import { dialectOf } from "../database/dialect.ts";
import type { QueueTable } from "../database/sent-statements.ts";
import type { PostedMessage } from "../domain/message.ts";
import { databaseErrorKind } from "../domain/retry.ts";
import type { StepScope } from "../domain/scope.ts";
import { sql, type Sql } from "../domain/sql.ts";
import type { Transaction } from "../domain/transaction.ts";
import { DatabaseError, JobDefinitionError } from "../errors/errors.ts";
import { MAX_BATCH_BYTES } from "../values/memory-size.ts";
import type { Ownership } from "./launches/ownership.ts";
import { insertNew } from "./rows.ts";
import type { Tables } from "./schema/tables.ts";

/** The tables that a step uses in the database on which its transactions run. */
export interface MessageStore {
  readonly database: Database;
  readonly tables: Pick<Tables, "inbox" | "outbox" | "tally" | "keySnapshot">;
}

/** The store of one step. */
export interface StepMessages extends MessageStore {
  /** Has the repository know, by the time that `tx` commits, that the step receives or sends messages and may owe some. */
  declare(tx: Transaction, role: "receives" | "sends"): Promise<void>;
}

export function stepMessages({ database, tables }: MessageStore, ownership: Ownership, key: string): StepMessages {
  const { store, instanceId } = ownership;
  const declared = new Set<string>();
  const declare: StepMessages["declare"] = async (tx, role) => {
    if (declared.has(role)) return;
    const row = { checkpoint_key: key, step_role: role, job_instance_id: instanceId };
    const insert = insertNew(store, store.tables.messageStep, ["checkpoint_key", "step_role"], [row]);
    tx.onCommit(() => void declared.add(role));
    if (database === store.database) tx.defer(insert);
    else await store.database.execute(insert);
  };
  return { database, tables, declare };
}

const MESSAGE_STORE = Symbol.for("batchwright.messageStore");

/** The part of a scope from which {@link messageStoreOf} gets the store back. */
export function messageScope(store: StepMessages): object {
  return { [MESSAGE_STORE]: store };
}

export function messageStoreOf(scope: StepScope): StepMessages {
  if (MESSAGE_STORE in scope) return scope[MESSAGE_STORE] as StepMessages;
  throw new JobDefinitionError("A reader or writer of messages works only inside a step, with the step's own scope.");
}

/** Queues rows for one of the two tables. `types` has the name and the type of each column. */
function insertRows(tx: Transaction, table: Sql, types: Record<string, string>, values: readonly unknown[]): void {
  const columns = Object.entries(types).map(([name, type]) => ({ name, type, nullable: false, generated: false }));
  const name = dialectOf(tx).textOf(table);
  const queue: QueueTable = { name, columns, bulkLoadable: true, durable: true, isQueue: true };
  tx.insert(queue, columns, values);
}

/** The ids of the messages from one source whose chunks have committed. */
export class Inbox {
  readonly #store: StepMessages;
  readonly #source: string;
  readonly #keepFor: number;

  constructor(store: StepMessages, source: string, keepFor: number) {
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
    await this.#store.declare(tx, "receives");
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

/** A fact about a queue that outlasts a run, even one that commits no chunk. It is kept as a source with one id. */
export class QueueFlag {
  readonly #store: MessageStore;
  readonly #key: string;
  #changed: Promise<unknown> = Promise.resolve();

  constructor(store: MessageStore, name: string) {
    this.#store = store;
    this.#key = digest(name);
  }

  async isSet(): Promise<boolean> {
    const { database, tables } = this.#store;
    return (
      (await database.query(sql`select 1 as found from ${tables.inbox} where message_key = ${this.#key}`)).length > 0
    );
  }

  /** Changes take effect in the order of the calls. */
  async set(isSet: boolean): Promise<void> {
    const { database, tables } = this.#store;
    const row = { message_key: this.#key, source_key: this.#key, received_ms: Date.now() };
    const change = isSet
      ? insertNew(this.#store, tables.inbox, ["message_key"], [row])
      : sql`delete from ${tables.inbox} where message_key = ${this.#key}`;
    await (this.#changed = this.#changed.then(() => database.execute(change)));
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

  /** Gives all that has committed to `send`, in order, in pages of a count or a size, and removes each once that has resolved. */
  async drain(send: (messages: readonly PostedMessage[]) => Promise<void>): Promise<void> {
    const { database, tables } = this.#store;
    for (let after = 0; ;) {
      const rest = sql`from ${tables.outbox} where outbox_id = ${this.#id} and ordinal > ${after}`;
      const sizes = sql`
        select ordinal, octet_length(message) as bytes ${rest} order by ordinal limit ${sql.raw(String(PAGE_SIZE))}`;
      const rows = await database.query<{ ordinal: number; message: string }>(sql`
        select ordinal as ordinal, message as message ${rest} and ordinal <= (
          select max(ordinal) from (select ordinal, sum(bytes) over (order by ordinal) - bytes as earlier from (${sizes}) s) t
          where earlier < ${sql.raw(String(MAX_BATCH_BYTES))})
        order by ordinal`);
      const last = rows.at(-1)?.ordinal;
      if (last === undefined) return;
      await send(
        rows.map(({ ordinal, message }) => {
          const { id, routingKey, headers, contentType, text, base64 = "" } = JSON.parse(message) as StoredMessage;
          return { id, ordinal, routingKey, headers, contentType, body: text ?? Buffer.from(base64, "base64") };
        }),
      );
      await database.execute(sql`delete ${rest} and ordinal <= ${last}`);
      // No encoding takes more than four bytes for a character.
      const mostBytes = 4 * rows.reduce((sum, { message }) => sum + message.length, 0);
      if (rows.length < PAGE_SIZE && mostBytes < MAX_BATCH_BYTES) return;
      after = last;
    }
  }
}
