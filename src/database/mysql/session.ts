import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import type {
  ConnectionOptions,
  FieldPacket,
  PoolConnection,
  Query,
  QueryOptions,
  QueryResult,
  ResultSetHeader,
  TypeCast,
} from "mysql2";
import type { Row } from "../../domain/sql.ts";
import type { Cursor } from "../../domain/transaction.ts";
import { DatabaseError } from "../../errors/errors.ts";
import { MAX_BATCH_BYTES, memorySize } from "../../values/memory-size.ts";
import { outside } from "../ambient.ts";
import { rowMaker, type RowMaker, type RowMeter } from "../rows.ts";
import { decodeInteger, decodeJson, shortestFloat } from "../values.ts";
import { classify } from "./mysql-errors.ts";

/**
 * Reads each value from the server's text, into the form that it has on the other databases. The library's own parsers
 * round big integers, microseconds and the last digit of a double, and shift dates by the process's time zone.
 */
const typeCast: Exclude<TypeCast, boolean> = (field, next) => {
  const decode = field.extendedFormat === "json" ? decodeJson : DECODERS.get(field.type);
  if (!decode) return field.type === "GEOMETRY" || field.type === "VECTOR" ? field.buffer() : next();
  const text = field.string("utf8");
  return text === null ? null : decode(text);
};

/** The same, but the values of rows that `meter` does not admit are not even decoded. */
function meteredTypeCast(meter: RowMeter): TypeCast {
  let firstColumn: string | undefined;
  return (field, next) => {
    if (field.name === (firstColumn ??= field.name)) meter.admit();
    if (meter.isCut) return null;
    const value: unknown = typeCast(field, next);
    meter.bytes += memorySize(value);
    return value;
  };
}

/** The same for the rows of a prepared statement, whose numbers are not text. It needs {@link BINARY_NUMBERS}. */
const binaryTypeCast: TypeCast = (field, next) => {
  if (field.type !== "FLOAT" && field.type !== "DOUBLE" && field.type !== "LONGLONG") return typeCast(field, next);
  const value = next() as number | string | null;
  if (typeof value === "string") return decodeInteger(value);
  return value !== null && field.type === "FLOAT" ? shortestFloat(value) : value;
};

const BINARY_NUMBERS = { supportBigNumbers: true, bigNumberStrings: true };

/** The protocol's number for that type, and the count of decimals from which on it means "as many as it takes". */
const DOUBLE = 5;
const FREE_DECIMALS = 31;

/** Rounds a prepared statement's doubles as their text would be: a sum of DOUBLE(10, 2) is 3.3, not 3.3000000000000003. */
function withFixedDecimals(fields: readonly FieldPacket[]): RowMaker {
  const makeRow = rowMakerOf(fields);
  const fixed = fields.filter(({ columnType, decimals }) => columnType === DOUBLE && decimals < FREE_DECIMALS);
  return (values) => {
    const row = makeRow(values);
    for (const { name, decimals } of fixed) {
      if (typeof row[name] === "number") row[name] = Number(row[name].toFixed(decimals));
    }
    return row;
  };
}

/** The server pads a fraction of a second to the column's precision. */
function trimFraction(text: string): string {
  return text.endsWith("0") && text.includes(".") ? text.replace(/\.?0+$/, "") : text;
}

function decodeDateTime(text: string): string {
  return trimFraction(text).replace(" ", "T");
}

type Decoder = (text: string) => unknown;

const DECODERS = new Map<string, Decoder>([
  ["LONGLONG", decodeInteger],
  ["FLOAT", Number],
  ["DOUBLE", Number],
  ["DECIMAL", String],
  ["NEWDECIMAL", String],
  ["DATE", String],
  ["TIME", trimFraction],
  ["DATETIME", decodeDateTime],
  // An instant, which the session shows in UTC.
  ["TIMESTAMP", (text) => `${decodeDateTime(text)}Z`],
  ["JSON", decodeJson],
]);

/** What the library's `query` and `execute` resolve to. */
export type Answer = [result: QueryResult, fields: FieldPacket[] | undefined];

/** Overrules whatever the pool's owner has configured. In the library's objects, two columns of one name would merge. */
const OUR_FORM = { typeCast, rowsAsArray: true, nestTables: false, namedPlaceholders: false };

/** The options of a pool that decide how values are sent and rows are made. */
const CONVERSIONS = [
  ...(["timezone", "stringifyObjects", "queryFormat", "namedPlaceholders", "rowsAsArray", "nestTables"] as const),
  ...(["typeCast", "supportBigNumbers", "bigNumberStrings", "decimalNumbers", "dateStrings", "jsonStrings"] as const),
];

/** A connection's config with the conversions of another. It is `own` itself if they agree, as within one pool. */
function convertingAs(config: ConnectionOptions, own: ConnectionOptions): ConnectionOptions {
  if (countsFoundRows(own) !== countsFoundRows(config)) {
    const message =
      "The pool counts updated rows in its own way (FOUND_ROWS). Give the step { database: database(pool) }.";
    throw new DatabaseError("fatal", undefined, message);
  }
  const agrees = (other: ConnectionOptions): boolean => CONVERSIONS.every((name) => other[name] === config[name]);
  if (agrees(own)) return own;
  const last = lastConverting.get(own);
  if (last && agrees(last)) return last;
  const conversions = Object.fromEntries(CONVERSIONS.map((name) => [name, config[name]]));
  const made = Object.assign(Object.create(own) as ConnectionOptions, conversions);
  lastConverting.set(own, made);
  return made;
}

/** A new object for each statement would keep V8 from optimising the library's code. */
const lastConverting = new WeakMap<ConnectionOptions, ConnectionOptions>();

function countsFoundRows(config: ConnectionOptions): boolean {
  const FOUND_ROWS = 2;
  return ((config as { clientFlags: number }).clientFlags & FOUND_ROWS) !== 0;
}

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

  /** The same, with the conversions of another pool's `config`. Several of them cannot be given with a statement. */
  callAs(config: ConnectionOptions, method: "query" | "execute", options: QueryOptions): Promise<Answer> {
    const own = this.#connection.config;
    const converting = convertingAs(config, own);
    if (converting === own) return this.call(method, options);
    this.#connection.config = converting;
    return this.call(method, options).finally(() => (this.#connection.config = own));
  }

  /** `file` gives the rows of a LOAD DATA LOCAL. No file on disk is ever sent, whatever the server asks for. */
  send(text: string, file?: () => Readable): Promise<Answer> {
    return this.call("query", { sql: text, ...OUR_FORM, ...(file && { infileStreamFactory: file }) }).then(named);
  }

  /** Runs a query, and keeps the rows that `meter` admits. */
  async page(text: string, meter: RowMeter): Promise<Answer> {
    const answer = named(await this.call("query", { sql: text, ...OUR_FORM, typeCast: meteredTypeCast(meter) }));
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
      outside(() => this.#connection.release());
    } catch {
      this.destroy();
    }
  }

  /** The library would wait for a running statement to end, and then never answer its caller. */
  destroy(): void {
    outside(() => this.#connection.destroy());
    this.#socket.destroy();
    this.#interrupt?.(new DatabaseError("connection", undefined, "The connection was closed."));
  }
}

function rowMakerOf(fields: readonly FieldPacket[]): RowMaker {
  return rowMaker(fields.map(({ name }) => name));
}

/** Makes rows of an answer's lists of values. With several results, it has a list of fields for each that has rows. */
function named(answer: Answer): Answer {
  const [result, fields] = answer as [unknown[], unknown[] | undefined];
  if (!fields) return answer;
  const name = (rows: unknown, columns: unknown): unknown =>
    Array.isArray(columns) ? (rows as unknown[][]).map(rowMakerOf(columns)) : rows;
  const isSeveral = fields[0] === undefined || Array.isArray(fields[0]);
  return [isSeveral ? result.map((rows, at) => name(rows, fields[at])) : name(result, fields), fields] as Answer;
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

/** The rows of a query or procedure as the server sends them. The socket is read only while rows are asked for. */
export class MysqlCursor implements Cursor {
  readonly #session: Session;
  readonly #rows: Row[] = [];
  #wanted = 0;
  #bytes = 0;
  #hasEnded = false;
  #failure: DatabaseError | undefined;
  #wake: (() => void) | undefined;

  /** It takes over `session`. */
  constructor(session: Session, text: string) {
    this.#session = session;
    let results = 0;
    let finish: RowMaker | undefined;
    const query = session.stream(text, (error) => this.#end(classify(error)));
    // A procedure ends with a summary, which has no fields and comes as if it were a row.
    query.on("fields", (fields: FieldPacket[] | undefined) => {
      finish = fields && withFixedDecimals(fields);
      if (fields && ++results > 1)
        this.#end(new DatabaseError("fatal", undefined, "The procedure gives more than one result."));
    });
    query.on("result", (row) => {
      if (!finish || this.#hasEnded) return;
      this.#bytes += memorySize(row);
      try {
        this.#rows.push(finish(row as unknown[]));
      } catch (error) {
        this.#end(classify(error));
      }
      if (this.#rows.length < this.#wanted && this.#bytes < MAX_BATCH_BYTES) return;
      session.pause();
      this.#wake?.();
    });
    query.on("end", () => this.#end(undefined));
  }

  async fetch(limit: number): Promise<Row[]> {
    [this.#wanted, this.#bytes] = [limit, 0];
    if (this.#rows.length < limit && !this.#hasEnded) {
      await new Promise<void>((wake) => {
        this.#wake = wake;
        this.#session.resume();
      });
    }
    if (this.#failure) throw this.#failure;
    return this.#rows.splice(0, limit);
  }

  /** The protocol has no way to drop the rest of a result. */
  close(): void {
    this.#session.destroy();
  }

  #end(failure: DatabaseError | undefined): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.#failure = failure;
    this.#wake?.();
  }
}
