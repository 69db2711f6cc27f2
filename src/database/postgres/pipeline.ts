import { hash } from "node:crypto";
import type { Duplex } from "node:stream";
import type { PoolClient, Submittable } from "pg";
import type { Row } from "../../domain/sql.ts";
import type { Statement } from "../driver.ts";
import { reasonFor } from "./pg.ts";
import { ResultRows, RowTap, type ResultField } from "./result-rows.ts";
import { elementTypesOf } from "./user-types.ts";

/** The calls of pg's protocol connection that pg-copy-streams and pg-cursor use too, and its types leave out. */
interface Protocol {
  readonly stream: Duplex;
  parse(message: { name: string; text: string }): void;
  close(message: { type: "S"; name: string }): void;
  sync(): void;
  sendCopyFail(reason: string): void;
}

/** What a pipeline gave: the rows and the command tag of the statement that was wanted, and the tag of its last. */
export interface Answer {
  readonly rows: Row[];
  /** The columns that are left as text, because the client does not know their types yet. */
  readonly unknown: readonly ResultField[];
  readonly tag: string;
  readonly lastTag: string;
}

export type Outcome = Answer | { readonly error: unknown; readonly failed: Statement | undefined };

/**
 * Statements sent in one write and answered in one read. The server runs them in order, and after an error passes over
 * all the rest, so a COMMIT at the end is reached only if everything before it succeeded.
 */
export class Pipeline implements Submittable {
  readonly outcome: Promise<Outcome>;
  /** pg puts the function that ends a `query_timeout` here. Its earlier releases call the one that they find. */
  callback = (): void => undefined;
  readonly #client: PoolClient;
  readonly #protocol: Protocol;
  readonly #prepared: PreparedStatements | undefined;
  #settle!: (outcome: Outcome) => void;
  #statements: readonly Statement[] = [];
  /** The index of the statement whose rows are wanted. */
  #wanted = -1;
  #written = 0;
  /** Under which the statement that was written last is prepared. */
  #name = "";
  /** What this pipeline prepares, by the index of its statement. */
  readonly #preparing: (Prepared | undefined)[] = [];
  /** Whether this pipeline may write to the socket. */
  #hasTurn = false;
  /** Whether it has been given all its statements. */
  #isComplete = false;
  #isSent = false;
  #done = 0;
  #result: ResultRows | undefined;
  #tap: RowTap | undefined;
  #tag = "";
  #lastTag = "";

  constructor(client: PoolClient, prepared: PreparedStatements | undefined) {
    this.outcome = new Promise((settle) => (this.#settle = settle));
    this.#client = client;
    this.#protocol = client.connection as unknown as Protocol;
    this.#prepared = prepared;
    client.query(this);
  }

  /** Whether all of it has been written, so that another pipeline can be written behind it. */
  get isSent(): boolean {
    return this.#isSent;
  }

  /** Writes the first statements at once, without waiting for the answer to the pipeline before, which must be sent. */
  start(statements: readonly Statement[]): this {
    this.#statements = statements;
    this.submit();
    return this;
  }

  /** Gives the pipeline all its statements, of which those that it was started with come first. */
  complete(statements = this.#statements, wanted = -1): Promise<Outcome> {
    this.#statements = statements;
    this.#wanted = wanted;
    this.#isComplete = true;
    if (this.#hasTurn) this.#write();
    return this.outcome;
  }

  /** Called by pg when the pipeline before has been answered. */
  submit(): void {
    this.#hasTurn = true;
    this.#write();
  }

  #write(): void {
    const protocol = this.#protocol;
    const { stream } = protocol;
    const statements = this.#statements;
    if (this.#isSent || (!this.#isComplete && this.#written === statements.length)) return;
    this.#isSent = this.#isComplete;
    // pg calls `handleError` once it notices the closed socket.
    if (!stream.writable) return;
    if (this.#wanted >= 0) this.#result = new ResultRows(statements[this.#wanted]?.meter, elementTypesOf(this.#client));
    if (this.#result && this.#written === 0 && statements[this.#wanted]?.long)
      this.#tap = new RowTap(stream, this.#result);
    let isSynced = false;
    stream.cork();
    for (; this.#written < statements.length; this.#written++) {
      const statement = statements[this.#written] as Statement;
      isSynced = this.#isComplete && this.#written === statements.length - 1 && !statement.data;
      // The driver compiles each value to one of these.
      const values = statement.values as readonly Value[];
      // The pieces of a COPY are parsed once, also where no statement can be kept.
      if (!statement.data || statement.text !== statements[this.#written - 1]?.text)
        this.#name = this.#prepare(statement);
      stream.write(executeMessages(this.#name, values, this.#written === this.#wanted, isSynced));
      if (statement.data) writeCopy(stream, statement.data);
    }
    if (this.#isComplete && !isSynced) protocol.sync();
    stream.uncork();
  }

  #prepare(statement: Statement): string {
    const prepared = statement.frequent ? this.#prepared : undefined;
    const known = prepared?.find(statement);
    if (known?.ready) return known.name;
    const name = prepared ? (this.#preparing[this.#written] = prepared.add(statement)).name : "";
    // An earlier pipeline may have prepared this name, or be about to, and a second Parse of a name is an error.
    if (prepared) this.#protocol.close({ type: "S", name });
    this.#protocol.parse({ name, text: textOf(statement) });
    return name;
  }

  handleRowDescription({ fields }: { fields: readonly ResultField[] }): void {
    this.#result?.describe(fields);
  }

  handleDataRow({ fields }: { fields: readonly (string | null)[] }): void {
    if (this.#done === this.#wanted) this.#result?.addTexts(fields);
  }

  handleCommandComplete({ text }: { text: string }): void {
    const entry = this.#preparing[this.#done];
    if (entry) entry.ready = true;
    if (this.#done++ === this.#wanted) this.#tag = text;
    this.#lastTag = text;
  }

  handleEmptyQuery(): void {
    this.#done++;
  }

  handleCopyInResponse(): void {
    if (this.#statements[this.#done]?.data) return;
    this.#protocol.sendCopyFail("use tableWriter or tx.insert to copy rows in");
    this.#protocol.sync();
  }

  handleCopyData(): void {}

  handleError(error: unknown): void {
    this.#end({ error: reasonFor(this.#client, error), failed: this.#statements[this.#done] });
  }

  handleReadyForQuery(): void {
    const { failure: error, rows = [], unknown = [] } = this.#result ?? {};
    this.#end(error ? { error, failed: undefined } : { rows, unknown, tag: this.#tag, lastTag: this.#lastTag });
  }

  #end(outcome: Outcome): void {
    this.#tap?.remove();
    this.callback();
    this.#settle(outcome);
  }
}

/** Describes the unnamed portal, runs it for all its rows, and ends a pipeline. */
const DESCRIBE = Buffer.from("D\0\0\0\x06P\0", "latin1");
const EXECUTE = Buffer.from("E\0\0\0\x09\0\0\0\0\0", "latin1");
const SYNC = Buffer.from("S\0\0\0\x04", "latin1");
const COPY_DONE = Buffer.from("c\0\0\0\x04", "latin1");

/** pg would copy the data twice to put its length before it. */
function writeCopy(stream: Duplex, data: Buffer): void {
  if (data.length > 0) {
    const header = Buffer.allocUnsafe(5);
    header[0] = 0x64;
    header.writeInt32BE(4 + data.length, 1);
    stream.write(header);
    stream.write(data);
  }
  stream.write(COPY_DONE);
}

/** A parameter as text, or in its type's binary format. */
type Value = string | Buffer | null;

/**
 * The messages that run the prepared statement `name`, as one buffer. pg would make and write one for each, which for a
 * short statement takes as long as the rest of its work on the round trip.
 */
function executeMessages(name: string, values: readonly Value[], describes: boolean, syncs: boolean): Buffer {
  // Bind: its type and length, two names, and three counts. Where no formats are listed, all is text.
  const formats = values.some((value) => value instanceof Buffer) ? values.length : 0;
  let bindSize = 13 + name.length + 2 * formats;
  for (const value of values) bindSize += 4 + (value === null ? 0 : Buffer.byteLength(value));
  const size = bindSize + (describes ? DESCRIBE.length : 0) + EXECUTE.length + (syncs ? SYNC.length : 0);
  const bytes = Buffer.allocUnsafe(size);
  bytes[0] = 0x42;
  let at = bytes.writeInt32BE(bindSize - 1, 1);
  bytes[at++] = 0;
  at += bytes.write(name, at);
  bytes[at++] = 0;
  at = bytes.writeUInt16BE(formats, at);
  for (let index = 0; index < formats; index++) at = bytes.writeInt16BE(values[index] instanceof Buffer ? 1 : 0, at);
  at = bytes.writeUInt16BE(values.length, at);
  for (const value of values) {
    const length =
      value === null ? -1 : typeof value === "string" ? bytes.write(value, at + 4) : value.copy(bytes, at + 4);
    at = bytes.writeInt32BE(length, at) + Math.max(length, 0);
  }
  at = bytes.writeInt16BE(0, at);
  if (describes) bytes.set(DESCRIBE, at);
  bytes.set(EXECUTE, describes ? at + DESCRIBE.length : at);
  if (syncs) bytes.set(SYNC, size - SYNC.length);
  return bytes;
}

/** A named statement. It is ready once the pipeline that last sent its text has run it. */
interface Prepared {
  readonly name: string;
  ready: boolean;
}

/** The statements that one server session has been sent. A fence has another text there than the same UPDATE alone. */
export class PreparedStatements {
  readonly #plain = new Map<string, Prepared>();
  readonly #fences = new Map<string, Prepared>();

  find({ text, fence }: Statement): Prepared | undefined {
    return (fence ? this.#fences : this.#plain).get(text);
  }

  /** Its name comes from its text, so that all who share an application's pool mean the same statement by it. */
  add(statement: Statement): Prepared {
    const name = `bw_${hash("sha256", textOf(statement), "hex").slice(0, 20)}`;
    const prepared = { name, ready: false };
    (statement.fence ? this.#fences : this.#plain).set(statement.text, prepared);
    return prepared;
  }
}

/** A fence that misses must be an error on the server, because the COMMIT is already on its way. */
function textOf({ text, fence }: Statement): string {
  return fence ? `with hit as (${text} returning 1) select 1 / count(*) from hit` : text;
}
