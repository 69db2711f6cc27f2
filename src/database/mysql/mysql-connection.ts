import { randomUUID } from "node:crypto";
import { Readable } from "node:stream";
import type { ConnectionOptions, QueryOptions } from "mysql2";
import type { Rows } from "../../domain/sql.ts";
import type { Cursor } from "../../domain/transaction.ts";
import { BatchError, DatabaseError, OwnershipLostError } from "../../errors/errors.ts";
import { settled } from "../../runtime/awaitable.ts";
import { withRowCount, type Connection, type Statement } from "../driver.ts";
import { render } from "./mysql-encoding.ts";
import { classify, errnoOf, LOCK_WAIT_TIMEOUT, NO_SAVEPOINTS, WOULD_COMMIT } from "./mysql-errors.ts";
import { hasChangedSession, MysqlCursor, rowsOf, summaryOf, type Answer, type Session } from "./session.ts";
import type { Server } from "./sessions.ts";
import {
  checkEngines,
  checkUnlistedWarnings,
  checkWarnings,
  SchemaChanges,
  withoutTransactions,
  wouldCommit,
} from "./transaction-checks.ts";

/** The error number of a block whose fence has matched no row. Neither server uses it. */
const FENCE_MISSED = 31_001;

const CHECK_FENCE = `if row_count() = 0 then signal sqlstate '45000' set mysql_errno = ${FENCE_MISSED}; end if`;

/** The variables by which user SQL could change what the checkpoint's statements store or return. */
const RESET_VARIABLES = `set ${["timestamp", "sql_select_limit", "sql_safe_updates", "max_join_size"].map((name) => `@@session.${name} = default`).join(", ")}`;

/** `guarded` is for user code, `plain` for our own statements alone, and `reading` may change nothing. */
export type TransactionMode = "guarded" | "plain" | "reading";

interface MysqlConnectionOptions {
  readonly mode: TransactionMode;
  readonly server: Server;
  /** Gives the session back to its pool. */
  readonly leave: () => void;
  /** Given for a tasklet. It runs `work` while no successor can claim the step, and not at all if one has. */
  readonly whileFenced?: (<T>(work: () => Promise<T>) => Promise<T>) | undefined;
}

interface Verbs {
  readonly begin: string;
  readonly end?: string;
  readonly commit: string;
  readonly rollback: string;
}

/**
 * Inside an XA transaction the server itself refuses all that would commit, even from within a procedure, and all that
 * follows a deadlock. It is committed in one phase, so it is never left prepared.
 */
function verbsFor(mode: TransactionMode): Verbs {
  const begin = mode === "reading" ? "start transaction read only" : "start transaction";
  if (mode !== "guarded") return { begin, commit: "commit", rollback: "rollback" };
  const id = `'batchwright ${randomUUID()}'`;
  return {
    begin: `xa start ${id}`,
    end: `xa end ${id}`,
    commit: `xa commit ${id} one phase`,
    rollback: `xa rollback ${id}`,
  };
}

/** One transaction on a pooled session. Each statement is answered before the next is sent. */
export class MysqlConnection implements Connection {
  /** The library's connection is lent only through {@link call}, which keeps the checks of this class. */
  readonly native = this;
  intact = true;
  readonly #session: Session;
  readonly #options: MysqlConnectionOptions;
  readonly #verbs: Verbs;
  readonly #schemaChanges: SchemaChanges | undefined;
  #isLost = false;
  #released = false;
  /** Whether a statement may have written to a table whose engine nobody has looked up. */
  #needsEngineCheck = false;
  /** Whether user code has left something in the session, which must not reach its next user. */
  #isAltered = false;
  /** The start of the transaction and its first `count` statements, sent ahead of the `run` that takes their outcome. */
  #started: { readonly count: number; readonly rows: Promise<Rows> } | undefined;
  /** Whether this is a transaction of the repository's own that began with a fence, and so holds only short statements. */
  #isFenced = false;
  #isCommitting = false;
  #follower: { readonly statements: readonly Statement[]; handOver(next?: Connection): void } | undefined;

  constructor(session: Session, options: MysqlConnectionOptions, verbs = verbsFor(options.mode)) {
    this.#session = session;
    this.#options = options;
    this.#verbs = verbs;
    this.#schemaChanges = options.whileFenced && new SchemaChanges(session);
  }

  /** Runs `opening`, if there is one, and begins. An error surfaces with the first statement. */
  begin(opening: string | undefined): void {
    void this.#start([opening ?? [], this.#verbs.begin].flat(), []);
  }

  /** Resolves as soon as the server has the first of `statements` to work on. */
  #start(openings: readonly string[], statements: readonly Statement[]): Promise<void> {
    return new Promise((sent) => {
      const begin = async (): Promise<Rows> => {
        try {
          for (const opening of openings) await this.#session.send(opening);
        } catch (error) {
          this.#isLost = true;
          throw this.#explain(error);
        }
        return this.#send(statements, sent);
      };
      this.#started = { count: statements.length, rows: begin() };
      void settled(this.#started.rows).then(() => sent());
    });
  }

  async run(statements: readonly Statement[]): Promise<Rows> {
    const started = this.#started;
    this.#started = undefined;
    if (!started) return this.#sendTogether(statements);
    const rows = await started.rows;
    return statements.length > started.count ? this.#sendTogether(statements.slice(started.count)) : rows;
  }

  /** A compound statement reports no row count, so statements are joined into one only if the last is a query. */
  async #sendTogether(statements: readonly Statement[]): Promise<Rows> {
    const { mode, server } = this.#options;
    this.#isFenced ||= mode === "plain" && server.takesBlocks && statements[0]?.fence === true;
    if (!this.#isFenced || statements.length < 2 || !/^\s*select\b/.test(statements.at(-1)?.text ?? "")) {
      return this.#send(statements);
    }
    try {
      return (await this.#sendAsBlock(statements, [])) as Rows;
    } catch (error) {
      throw this.#explain(error);
    }
  }

  follow(statements: readonly Statement[]): Promise<Connection | undefined> | undefined {
    if (!this.#isCommitting || this.#follower) return undefined;
    return new Promise((handOver) => (this.#follower = { statements: [...statements], handOver }));
  }

  async #send(statements: readonly Statement[], onSent?: () => void): Promise<Rows> {
    let rows = withRowCount([], 0);
    try {
      for (const each of statements) {
        const text = render(each);
        if (!each.data) onSent?.();
        const answer = each.data
          ? this.#load(text, each.data, onSent)
          : this.#execute(text, each.frequent === true, () =>
              each.meter ? this.#session.page(text, each.meter) : this.#session.send(text),
            );
        rows = toRows(await answer);
        if (each.fence && rows.rowCount === 0) throw new OwnershipLostError();
      }
      return rows;
    } catch (error) {
      throw this.#explain(error);
    }
  }

  /** LOAD DATA LOCAL makes a warning of every error that INSERT would raise, so each warning is an error again. */
  async #load(text: string, data: Buffer, onSent: (() => void) | undefined): Promise<Answer> {
    const size = Math.min(this.#options.server.maxBytes, 1 << 20);
    const packets: Buffer[] = [];
    for (let at = 0; at < data.length; at += size) packets.push(data.subarray(at, at + size));
    // The library keeps the stream in memory until a full collection, so that lets go of each packet as it is sent.
    const file = (): Readable =>
      new Readable({
        objectMode: true,
        read() {
          this.push(packets.shift() ?? null);
        },
      }).on("end", () => onSent?.());
    const answer = await this.#execute(text, true, () => this.#session.send(text, file), true);
    if (!/Skipped: [1-9]/.test(summaryOf(answer)?.info ?? "")) return answer;
    throw new DatabaseError("data", undefined, "The server passed over some rows.");
  }

  /** Runs a statement as the library would, with its rows and errors, though these lose their `sql`. */
  async call(method: "query" | "execute", options: QueryOptions, config?: ConnectionOptions): Promise<Answer> {
    try {
      return await this.#execute(options.sql, false, () =>
        config ? this.#session.callAs(config, method, options) : this.#session.call(method, options),
      );
    } catch (error) {
      this.#explain(error);
      throw error;
    }
  }

  /** The rows of a query inside this transaction. All must be taken before the next statement. */
  cursor(query: Statement): Pick<Cursor, "fetch"> {
    return new MysqlCursor(this.#session, render(query));
  }

  async commit(statements: readonly Statement[]): Promise<Rows> {
    const { mode } = this.#options;
    const { end, commit } = this.#verbs;
    // All from the fence on is the repository's own.
    const fenceAt = this.#isFenced ? 0 : statements.findIndex(({ fence }) => fence);
    const checkpoint = fenceAt < 0 ? [] : statements.slice(fenceAt);
    this.#isCommitting = true;
    try {
      let rows = await this.run(fenceAt < 0 ? statements : statements.slice(0, fenceAt));
      if (this.#needsEngineCheck) await checkEngines(this.#session);
      if (this.#isAltered) await this.#session.send(RESET_VARIABLES);
      const nextVerbs = verbsFor(mode);
      const ending = [end ?? [], commit].flat();
      const beginsNext = this.#follower !== undefined && !this.#isAltered;
      rows = (await this.#sendAsBlock(checkpoint, beginsNext ? [...ending, nextVerbs.begin] : ending)) ?? rows;
      this.#isCommitting = false;
      if (this.#follower && !this.#released && !this.#isAltered) {
        this.#released = true;
        const next = new MysqlConnection(this.#session, this.#options, nextVerbs);
        this.#follower.handOver(next);
        // Waits until the statement is sent, since our caller will block the event loop while it makes the next chunk.
        await next.#start(beginsNext ? [] : [nextVerbs.begin], this.#follower.statements);
      }
      this.#release(false);
      return rows;
    } catch (error) {
      throw this.#explain(error);
    } finally {
      this.#isCommitting = false;
      this.#follower?.handOver();
      // A link to the next transaction would keep every later chunk's rows in memory until a full collection.
      this.#follower = undefined;
    }
  }

  /** Runs the checkpoint's statements and then `verbs`, in one round trip if they fit. */
  async #sendAsBlock(checkpoint: readonly Statement[], verbs: readonly string[]): Promise<Rows | undefined> {
    const block =
      checkpoint.length > 0 && this.#options.server.takesBlocks ? commitBlock(checkpoint, verbs) : undefined;
    if (block !== undefined && block.length < this.#options.server.maxBytes / 3) {
      if (!this.intact) throw rolledBack();
      const answer = await this.#session.send(block).catch((error: unknown) => {
        throw errnoOf(error) === FENCE_MISSED ? new OwnershipLostError() : error;
      });
      return toRows(answer);
    }
    const rows = checkpoint.length > 0 ? await this.#send(checkpoint) : undefined;
    for (const verb of verbs) await this.#session.send(verb);
    return rows;
  }

  discard(): void {
    this.#isAltered = true;
  }

  async rollback(atOnce: boolean): Promise<void> {
    if (!atOnce) await settled(this.#started?.rows);
    if (this.#released) return;
    if (atOnce || this.#isLost) return this.#release(true);
    try {
      await this.#undo();
      this.#release(false);
    } catch {
      this.#release(true);
    }
  }

  async #undo(): Promise<void> {
    const { end, rollback } = this.#verbs;
    // It has ended already if the server rolled it back, or refused its commit.
    if (end) await this.#session.send(end).catch(() => undefined);
    await this.#session.send(rollback);
  }

  async #execute(text: string, isOurs: boolean, send: () => Promise<Answer>, isLoad = false): Promise<Answer> {
    const { maxBytes, insertVerb } = this.#options.server;
    if (!this.intact) throw rolledBack();
    if (text.length > maxBytes / 3 && Buffer.byteLength(text) > maxBytes) {
      const message = `A statement of ${Buffer.byteLength(text)} bytes is more than the server's max_allowed_packet. Raise that.`;
      throw new DatabaseError("data", undefined, message);
    }
    if (this.#options.mode === "guarded") {
      this.#needsEngineCheck ||= !isOurs;
      if (this.#schemaChanges) await this.#schemaChanges.note(text);
    }
    let answer: Answer;
    try {
      answer = await send();
    } catch (error) {
      if (errnoOf(error) !== WOULD_COMMIT) throw error;
      answer = await this.#changeSchema(text, send);
    }
    // The server also flags the sql_mode that our own inserts set for one statement.
    this.#isAltered ||= !isOurs && hasChangedSession(answer) && !text.startsWith(insertVerb);
    const summary = summaryOf(answer);
    if (summary?.warningStatus) checkUnlistedWarnings(text, summary, await checkWarnings(this.#session, isLoad));
    return answer;
  }

  /** Runs a statement that commits by itself between this transaction, while it is empty, and a new one. */
  async #changeSchema(text: string, send: () => Promise<Answer>): Promise<Answer> {
    const { whileFenced } = this.#options;
    if (!whileFenced || !this.#schemaChanges) throw wouldCommit(text);
    await this.#schemaChanges.check(text);
    this.intact = false;
    await this.#undo();
    const answer = await whileFenced(send);
    await this.#session.send(this.#verbs.begin);
    this.intact = !this.#released;
    return answer;
  }

  #explain(error: unknown): Error {
    if (error instanceof BatchError && !(error instanceof DatabaseError)) return error;
    if (errnoOf(error) === NO_SAVEPOINTS) return withoutTransactions();
    const classified = classify(error);
    this.#isLost ||= classified.kind === "connection";
    // A deadlock undoes the whole transaction, savepoints and all.
    if (this.#isLost || (classified.kind === "conflict" && errnoOf(error) !== LOCK_WAIT_TIMEOUT)) this.intact = false;
    return classified;
  }

  #release(destroy: boolean): void {
    if (this.#released) return;
    this.#released = true;
    this.intact = false;
    if (destroy || this.#isAltered) this.#session.destroy();
    else this.#options.leave();
  }
}

function rolledBack(): DatabaseError {
  return new DatabaseError("fatal", undefined, "The transaction was rolled back.");
}

/** An UPDATE counts the rows that it matched, as on the other databases, whether or not the pool sets FOUND_ROWS. */
function toRows(answer: Answer): Rows {
  const rows = rowsOf(answer);
  const summary = summaryOf(answer);
  if (!summary) return withRowCount(rows, rows.length);
  return withRowCount(rows, Number(/^Rows matched: (\d+)/.exec(summary.info)?.[1] ?? summary.affectedRows));
}

/**
 * Statements of the repository's, and any `verbs` that commit them, as one compound statement of MariaDB's, which stops at its
 * first error. The server would otherwise stand idle for a round trip after each.
 */
function commitBlock(statements: readonly Statement[], verbs: readonly string[]): string {
  const texts = statements.flatMap((each) => (each.fence ? [render(each), CHECK_FENCE] : render(each)));
  return `begin not atomic ${[...texts, ...verbs].join("; ")}; end`;
}
