import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import type { FieldPacket, PoolConnection, Query, QueryOptions, QueryResult, ResultSetHeader } from "mysql2";
import { DatabaseError } from "../../errors/errors.ts";
import type { Row } from "../../domain/sql.ts";
import { BINARY_NUMBERS, binaryTypeCast, meteredTypeCast, typeCast } from "./mysql-decoding.ts";
import type { RowMeter } from "../row-meter.ts";

/** What the library's `query` and `execute` resolve to. */
export type Answer = [result: QueryResult, fields: FieldPacket[] | undefined];

/** Overrules whatever the pool's owner has configured. */
const OUR_FORM = { typeCast, rowsAsArray: false, nestTables: false, namedPlaceholders: false };

/** A bit of the status in the protocol's OK packet. */
const SESSION_STATE_CHANGED = 0x4000;

/** The first error that each connection had between two statements. The next is told only that it is closed. */
const endings = new WeakMap<PoolConnection, Error>();

function noteEnding(this: PoolConnection, error: Error): void {
  if (!endings.has(this)) endings.set(this, error);
}

/** A connection taken from a pool, which runs one statement at a time. Its errors are the library's own. */
export class Session {
  readonly #connection: PoolConnection;
  readonly #socket: Socket;
  readonly #isOurs: boolean;
  #interrupt: ((error: Error) => void) | undefined;

  /** A connection of our own pool keeps the process alive only while it is in use. */
  constructor(connection: PoolConnection, isOurs: boolean) {
    this.#connection = connection;
    this.#isOurs = isOurs;
    // The library's types leave the socket out.
    this.#socket = (connection as unknown as { stream: Socket }).stream;
    if (isOurs) this.#socket.ref();
    // The pool listens for one error only, so without this a second would be an uncaught exception.
    if (!connection.listeners("error").includes(noteEnding)) connection.on("error", noteEnding);
  }

  call(method: "query" | "execute", options: QueryOptions): Promise<Answer> {
    return new Promise((resolve, reject) => {
      const ending = endings.get(this.#connection);
      if (ending) return reject(ending);
      this.#interrupt = reject;
      this.#connection[method](options, (error, result, fields) => (error ? reject(error) : resolve([result, fields])));
    });
  }

  /** `file` gives the rows of a LOAD DATA LOCAL. No file on disk is ever sent, whatever the server asks for. */
  send(text: string, file?: () => Readable): Promise<Answer> {
    return this.call("query", { sql: text, ...OUR_FORM, ...(file && { infileStreamFactory: file }) });
  }

  /** Runs a query, and keeps the rows that `meter` admits. */
  async page(text: string, meter: RowMeter): Promise<Answer> {
    const answer = await this.call("query", { sql: text, ...OUR_FORM, typeCast: meteredTypeCast(meter) });
    rowsOf(answer).length = meter.count;
    return answer;
  }

  async rows(text: string): Promise<Row[]> {
    return rowsOf(await this.send(text));
  }

  /**
   * Starts a statement whose rows come as events. The library tells such a statement nothing of a lost connection.
   * It is prepared, since only then does the server send a float whole.
   */
  stream(text: string, onError: (error: Error) => void): Query {
    this.#interrupt = onError;
    this.#connection.on("error", onError);
    this.#socket.on("close", () => this.destroy());
    const options = { sql: text, ...OUR_FORM, ...BINARY_NUMBERS, typeCast: binaryTypeCast };
    return this.#connection.execute(options).on("error", onError);
  }

  pause(): void {
    this.#connection.pause();
  }

  resume(): void {
    this.#connection.resume();
  }

  /** Runs `last`, if there is one, and gives the connection back. Never throws. */
  async release(last?: string): Promise<void> {
    try {
      if (last !== undefined) await this.send(last);
      if (this.#isOurs) this.#socket.unref();
      this.#connection.release();
    } catch {
      this.destroy();
    }
  }

  /** The library would wait for a running statement to end, and then never answer its caller. */
  destroy(): void {
    this.#connection.destroy();
    this.#socket.destroy();
    this.#interrupt?.(new DatabaseError("connection", undefined, "The connection was closed."));
  }
}

/** The rows of an answer. A procedure gives several results and a summary, of which the last rows count. */
export function rowsOf([result]: Answer): Row[] {
  if (!Array.isArray(result)) return [];
  const results: unknown[] = result;
  return (Array.isArray(results[0]) ? results.findLast(Array.isArray) : results) as Row[];
}

/** The server's report on a statement that gives no rows. */
export function summaryOf([result]: Answer): ResultSetHeader | undefined {
  return Array.isArray(result) ? undefined : (result as ResultSetHeader);
}

/** Whether the server has flagged a change of the session's state. A procedure's summary follows its results. */
export function hasChangedSession([result]: Answer): boolean {
  const last: unknown = Array.isArray(result) ? result.at(-1) : result;
  const isSummary = !Array.isArray(result) || Array.isArray(result[0]);
  return isSummary && ((last as ResultSetHeader).serverStatus & SESSION_STATE_CHANGED) !== 0;
}
