import { createHash } from "node:crypto";
import type { Duplex } from "node:stream";
import type { PoolClient, Submittable } from "pg";
import type { Row, Rows } from "../../domain/sql.ts";
import { withRowCount, type Statement } from "../driver.ts";
import type { Decoder } from "./postgres-decoding.ts";
import { RowTap, type ResultColumn } from "./row-tap.ts";

/** The calls of pg's protocol connection that pg-copy-streams and pg-cursor use too, and its types leave out. */
interface Protocol {
  readonly stream: Duplex;
  parse(message: { name: string; text: string }): void;
  bind(message: { statement: string; values: readonly unknown[] }): void;
  describe(message: { type: "P" }): void;
  close(message: { type: "S"; name: string }): void;
  execute(): void;
  sync(): void;
  sendCopyFromChunk(data: Buffer): void;
  endCopyFrom(): void;
  sendCopyFail(reason: string): void;
}

/** A named statement. It is ready once the flight that last sent its text has run it. */
interface Prepared {
  readonly name: string;
  ready: boolean;
}

export interface Session {
  readonly decoders: ReadonlyMap<number, Decoder>;
  /** The statements prepared in this server session, by text. Undefined behind a pooler, where sessions change. */
  readonly prepared: Map<string, Prepared> | undefined;
}

export type Landing =
  | { readonly rows: Rows; readonly lastTag: string }
  | { readonly error: unknown; readonly failed: Statement | undefined };

/**
 * Statements sent in one write and answered in one read. The server runs them in order, and after an error passes over
 * all the rest, so a COMMIT at the end is reached only if everything before it succeeded.
 */
export class Flight implements Submittable {
  readonly landing: Promise<Landing>;
  /** pg puts the function that ends a `query_timeout` here. */
  callback = (): void => {};
  readonly #protocol: Protocol;
  readonly #session: Session;
  #land!: (landing: Landing) => void;
  #statements: readonly Statement[] = [];
  /** The index of the statement whose rows are wanted. */
  #wanted = -1;
  #written = 0;
  /** What this flight prepares, by the index of its statement. */
  readonly #preparing: (Prepared | undefined)[] = [];
  /** Whether this flight may write, whether it has all its statements, and whether it has written its end. */
  #hasTurn = false;
  #isComplete = false;
  #isAway = false;
  #done = 0;
  #columns: ResultColumn[] = [];
  #tap: RowTap | undefined;
  readonly #rows: Row[] = [];
  #rowCount = 0;
  #lastTag = "";

  constructor(client: PoolClient, session: Session) {
    this.landing = new Promise((land) => (this.#land = land));
    this.#protocol = client.connection as unknown as Protocol;
    this.#session = session;
    client.query(this);
  }

  /** Whether all of it has been written, so that another flight can be written behind it. */
  get isAway(): boolean {
    return this.#isAway;
  }

  /** Writes the first statements at once, without waiting for the answer to the flight before, which must be away. */
  start(statements: readonly Statement[]): this {
    this.#statements = statements;
    this.submit();
    return this;
  }

  /** Gives the flight all its statements, of which those that it was started with come first. */
  complete(statements = this.#statements, wanted = -1): Promise<Landing> {
    this.#statements = statements;
    this.#wanted = wanted;
    this.#isComplete = true;
    if (this.#hasTurn) this.#write();
    return this.landing;
  }

  /** Called by pg when the flight before has been answered. */
  submit(): void {
    this.#hasTurn = true;
    this.#write();
  }

  #write(): void {
    const protocol = this.#protocol;
    if (this.#isAway || (!this.#isComplete && this.#written === this.#statements.length)) return;
    if (this.#written === 0 && this.#statements[this.#wanted]?.long)
      this.#tap = new RowTap(protocol.stream, this.#rows);
    protocol.stream.cork();
    for (const statement of this.#statements.slice(this.#written)) {
      protocol.bind({ statement: this.#prepare(statement), values: statement.values });
      if (this.#written++ === this.#wanted) protocol.describe({ type: "P" });
      protocol.execute();
      if (!statement.data) continue;
      protocol.sendCopyFromChunk(statement.data);
      protocol.endCopyFrom();
    }
    if (this.#isComplete) protocol.sync();
    this.#isAway = this.#isComplete;
    protocol.stream.uncork();
  }

  #prepare(statement: Statement): string {
    const protocol = this.#protocol;
    const prepared = statement.frequent ? this.#session.prepared : undefined;
    const known = prepared?.get(statement.text);
    if (known?.ready) return known.name;
    const name = prepared ? nameFor(statement.text) : "";
    if (prepared) {
      // A flight before this one may have prepared it, or be about to. That no longer counts once it is closed here.
      protocol.close({ type: "S", name });
      prepared.set(statement.text, (this.#preparing[this.#written] = { name, ready: false }));
    }
    // A miss must be an error on the server, because the COMMIT is already on its way.
    const { text, fence } = statement;
    protocol.parse({ name, text: fence ? `with hit as (${text} returning 1) select 1 / count(*) from hit` : text });
    return name;
  }

  handleRowDescription({ fields }: { fields: readonly { name: string; dataTypeID: number }[] }): void {
    this.#columns = fields.map(({ name, dataTypeID }) => ({ name, decode: this.#session.decoders.get(dataTypeID) }));
    this.#tap?.describe(this.#columns);
  }

  handleDataRow({ fields }: { fields: readonly (string | null)[] }): void {
    if (this.#done !== this.#wanted) return;
    const row: Row = {};
    let index = 0;
    for (const { name, decode } of this.#columns) {
      const text = fields[index++] ?? null;
      row[name] = decode && text !== null ? decode(text) : text;
    }
    this.#rows.push(row);
  }

  handleCommandComplete({ text }: { text: string }): void {
    const entry = this.#preparing[this.#done];
    if (entry) entry.ready = true;
    if (this.#done++ === this.#wanted) this.#rowCount = Number(text.slice(text.lastIndexOf(" ") + 1)) || 0;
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
    this.#tap?.remove();
    this.callback();
    this.#land({ error, failed: this.#statements[this.#done] });
  }

  handleReadyForQuery(): void {
    this.#tap?.remove();
    this.callback();
    this.#land({ rows: withRowCount(this.#rows, this.#rowCount), lastTag: this.#lastTag });
  }
}

/** From the text, so that all who share an application's pool mean the same statement by the same name. */
function nameFor(text: string): string {
  return `bw_${createHash("sha256").update(text).digest("hex").slice(0, 20)}`;
}
