import { once } from "node:events";
import { dirname, join } from "node:path";
import { Worker } from "node:worker_threads";
import { settled } from "../../runtime/awaitable.ts";
import { OWN_FILE } from "../../runtime/installed.ts";
import { isBundled } from "../../runtime/own-package.ts";
import { DatabaseError, OwnershipLostError } from "../../errors/errors.ts";
import type { Row, Rows } from "../../domain/sql.ts";
import { withRowCount, type BeginOptions, type Connection, type Statement } from "../driver.ts";
import { classify, Sqlite } from "./sqlite-handle.ts";

/** A part of a transaction, or null to close the thread's connection. */
export type BulkRequest = {
  /** Values alone are for the statement before them, whose long text is then neither copied nor looked up again. */
  readonly statements: readonly (Statement | Statement["values"])[];
  /** The thread replies to a part that has this. */
  readonly last?: "reply" | "commit" | "rollback" | undefined;
} | null;

export type BulkReply =
  | { readonly type: "done"; readonly rows: Row[]; readonly rowCount: number }
  | { readonly type: "fenced" }
  | { readonly type: "failed"; readonly message: string; readonly code: string };

/** A transaction with fewer values gains less than the trip to another thread costs. */
const MIN_VALUES = 2000;
/** Starting a thread takes about as long as this many checkpoints, of which a large transaction counts as several. */
const [START_AFTER, LARGE] = [130, 13];
/** The thread starts on one part while the next is still being copied to it. */
const STATEMENTS_PER_PART = 6;

/**
 * Commits large transactions, and the checkpoints of a step that need not wait for them, on a thread with a connection
 * of its own, so that the next chunk can be read meanwhile. Until that thread is ready, or if it cannot start, they run on
 * the driver's connection with the same result.
 */
export class BulkWriter {
  readonly #path: string;
  #seen = 0;
  #worker: Worker | undefined;
  #exited: Promise<void> | undefined;
  #isReady = false;
  /** Those who wait for a reply, oldest first. */
  readonly #waiting: ((reply: BulkReply | undefined) => void)[] = [];

  constructor(path: string) {
    this.#path = path;
  }

  get isReady(): boolean {
    return this.#isReady;
  }

  takes({ whole = [], bare, background }: BeginOptions): boolean {
    const isLarge = whole.reduce((count, { values }) => count + values.length, 0) >= MIN_VALUES;
    if (!isLarge && !(bare && background)) return false;
    this.#seen += isLarge ? LARGE : 1;
    if (this.#seen >= START_AFTER && !this.#worker && !isBundled()) this.#start();
    return this.#isReady;
  }

  /** For one transaction, which any error ends. `release` is called when the thread has let go of the database. */
  connection(release: () => void): Connection {
    let ending: Promise<Rows> | undefined;
    return {
      native: undefined,
      intact: false,
      send: (statements) => this.#post(statements),
      run: (statements) => this.#ask(statements, "reply"),
      // It is never given a transaction that alters the session.
      discard() {},
      commit: (statements) => (ending = this.#ask(statements, "commit").finally(release)),
      rollback: () => (ending ? undefined : settled((ending = this.#ask([], "rollback").finally(release)))),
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
    const worker = new Worker(join(dirname(OWN_FILE), "bulk-thread.js"), {
      workerData: this.#path,
      resourceLimits: { maxYoungGenerationSizeMb: 4 },
    });
    worker.on("message", (reply: BulkReply | "ready") => {
      if (reply === "ready") this.#isReady = true;
      else this.#waiting.shift()?.(reply);
    });
    this.#exited = settled(once(worker, "exit")).then(() => {
      this.#isReady = false;
      for (const resolve of this.#waiting.splice(0)) resolve(undefined);
    });
    worker.unref();
    this.#worker = worker;
  }

  #post(all: readonly Statement[], last?: NonNullable<BulkRequest>["last"]): void {
    let end = 0;
    do {
      const statements = all
        .slice(end, (end += STATEMENTS_PER_PART))
        .map((each, at, part) => (each.text === part[at - 1]?.text && !each.fence ? each.values : each));
      this.#worker?.postMessage({ statements, last: end < all.length ? undefined : last } satisfies BulkRequest);
    } while (end < all.length);
  }

  async #ask(statements: readonly Statement[], last: NonNullable<BulkRequest>["last"]): Promise<Rows> {
    const reply = await new Promise<BulkReply | undefined>((resolve) => {
      if (!this.#isReady) return resolve(undefined);
      this.#post(statements, last);
      this.#waiting.push(resolve);
    });
    // As with a lost connection, nobody knows whether it had committed.
    if (!reply) throw new DatabaseError("connection", undefined, "The thread that writes to SQLite has ended.");
    if (reply.type === "done") return withRowCount(reply.rows, reply.rowCount);
    throw reply.type === "fenced"
      ? new OwnershipLostError()
      : classify(new Sqlite.SqliteError(reply.message, reply.code));
  }
}
