import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { settled } from "../../runtime/awaitable.ts";
import { DatabaseError, OwnershipLostError } from "../../errors/errors.ts";
import type { Row, Rows } from "../../domain/sql.ts";
import { withRowCount, type Connection, type Statement } from "../driver.ts";
import { classify, Sqlite } from "./sqlite-handle.ts";

/** A part of a transaction, or null to close the thread's connection. */
export type BulkRequest = { readonly statements: readonly Statement[]; readonly commits: boolean } | null;

export type BulkReply =
  | { readonly type: "committed"; readonly rows: Row[] }
  | { readonly type: "fenced" }
  | { readonly type: "failed"; readonly message: string; readonly code: string };

/** A transaction with fewer values gains less than the trip to another thread costs. */
const MIN_VALUES = 2000;
/** How many such transactions show that a load is long enough to repay starting a thread. */
const START_AFTER = 10;
/** The thread starts on the first part while the others are still being copied to it. */
const PARTS = 6;

/**
 * Commits large transactions on a thread with a connection of its own, so that the next chunk can be read meanwhile.
 * Until that thread is ready, or if it cannot start, they run on the driver's connection with the same result.
 */
export class BulkWriter {
  readonly #path: string;
  #seen = 0;
  #worker: Worker | undefined;
  #exited: Promise<void> | undefined;
  #isReady = false;
  #onReply: ((reply: BulkReply | undefined) => void) | undefined;

  constructor(path: string) {
    this.#path = path;
  }

  takes(statements: readonly Statement[]): boolean {
    if (statements.reduce((count, { values }) => count + values.length, 0) < MIN_VALUES) return false;
    if (++this.#seen === START_AFTER) this.#start();
    return this.#isReady;
  }

  /** For one `commit`. `release` is called when the thread has let go of the database. */
  connection(release: () => void): Connection {
    let committing: Promise<Rows> | undefined;
    return {
      native: undefined,
      intact: false,
      run() {
        throw new Error("A whole transaction can only be committed.");
      },
      // It is never given a transaction that alters the session.
      discard() {},
      commit: (statements) => (committing = this.#commit(statements).finally(release)),
      rollback: () => (committing ? undefined : release()),
    };
  }

  async close(): Promise<void> {
    this.#isReady = false;
    this.#worker?.ref();
    this.#worker?.postMessage(null satisfies BulkRequest);
    await this.#exited;
  }

  #start(): void {
    // The build puts the thread's module beside this one. A small heap will do, since nothing outlives a message.
    const worker = new Worker(new URL("bulk-thread.js", import.meta.url), {
      workerData: this.#path,
      resourceLimits: { maxYoungGenerationSizeMb: 4 },
    });
    worker.on("message", (reply: BulkReply | "ready") => {
      if (reply === "ready") this.#isReady = true;
      else this.#onReply?.(reply);
    });
    this.#exited = settled(once(worker, "exit")).then(() => {
      this.#isReady = false;
      this.#onReply?.(undefined);
    });
    worker.unref();
    this.#worker = worker;
  }

  async #commit(statements: readonly Statement[]): Promise<Rows> {
    const reply = await new Promise<BulkReply | undefined>((resolve) => {
      this.#onReply = resolve;
      if (!this.#isReady) return resolve(undefined);
      const size = Math.ceil(statements.length / PARTS);
      for (let end = size; end - size < statements.length; end += size) {
        const part: BulkRequest = { statements: statements.slice(end - size, end), commits: end >= statements.length };
        this.#worker?.postMessage(part);
      }
    });
    // As with a lost connection, nobody knows whether it had committed.
    if (!reply) throw new DatabaseError("connection", undefined, "The thread that writes to SQLite has ended.");
    if (reply.type === "committed") return withRowCount(reply.rows, reply.rows.length);
    throw reply.type === "fenced"
      ? new OwnershipLostError()
      : classify(new Sqlite.SqliteError(reply.message, reply.code));
  }
}
