import { createHash } from "node:crypto";
import { InputChangedError } from "../../errors/errors.ts";
import { itemToJson } from "../../domain/reject.ts";
import type { Cursor } from "../../domain/transaction.ts";
import type { Batch, OpenReader } from "../../item/item-reader.ts";
import { decodedSize, nextCount } from "../../item/batch-size.ts";

export interface CursorPosition {
  readonly count: number;
  /** The hash of all the rows taken. */
  readonly hash: string;
}

/** Few, until it is known how large the rows are: a server that has to wait in mid-fetch may time the statement out. */
const FIRST_FETCH_SIZE = 100;

/** The text of `itemToJson`, in a quarter of its time where no value needs its replacer. */
function toJson(rows: readonly (readonly unknown[])[]): string {
  const isPlain = (value: unknown): boolean =>
    value === null || (typeof value !== "object" && typeof value !== "bigint");
  return rows.every((values) => values.every(isPlain)) ? JSON.stringify(rows) : itemToJson(rows);
}

/** Reads one run of a query. It resumes by passing over the committed rows, which must be what they were. */
export class CursorReader<Item> implements OpenReader<Item, CursorPosition> {
  readonly #cursor: Cursor;
  readonly #size: number;
  readonly #hash = createHash("sha256");
  #count = 0;
  #fetchSize = FIRST_FETCH_SIZE;

  constructor(cursor: Cursor, size: number) {
    this.#cursor = cursor;
    this.#size = size;
  }

  async read(limit: number): Promise<Batch<Item> | null> {
    const rows = await this.#cursor.fetch(Math.min(limit, this.#size, this.#fetchSize));
    if (rows.length === 0) return null;
    const before = this.#count;
    this.#count += rows.length;
    // The hash must not depend on where batches end. It covers only values, so that a column may be renamed.
    const text = `${toJson(rows.map(Object.values)).slice(1, -1)},`;
    this.#hash.update(text);
    this.#fetchSize = nextCount(this.#fetchSize, text.length / rows.length);
    const bytes = decodedSize(rows, text.length);
    // The caller names the type of the rows.
    return { records: rows as Item[], bytes, origin: (at) => ({ source: "the query", line: before + at + 1 }) };
  }

  position(): CursorPosition {
    return { count: this.#count, hash: this.#hash.copy().digest("base64") };
  }

  async passOver({ count, hash }: CursorPosition, signal: AbortSignal): Promise<void> {
    while (this.#count < count && (await this.read(count - this.#count))) signal.throwIfAborted();
    if (this.position().hash === hash) return;
    const found = this.#count < count ? `it now has only ${this.#count}` : "they are no longer its first rows";
    throw new InputChangedError(
      `The query's result has shifted: ${count} rows were committed, and ${found}. Without a key, it must give the ` +
        "same rows in the same order. Restore them, or run the job anew with a different identifying parameter.",
    );
  }

  async close(): Promise<void> {
    await this.#cursor.close();
  }
}
