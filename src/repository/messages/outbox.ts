import type { PostedMessage } from "../../domain/message.ts";
import { sql } from "../../domain/sql.ts";
import type { Transaction } from "../../domain/transaction.ts";
import { insertRows, type MessageStore } from "./message-store.ts";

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
