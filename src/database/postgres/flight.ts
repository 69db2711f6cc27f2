import type { Duplex } from "node:stream";
import type { PoolClient, Submittable } from "pg";
import type { Row } from "../../domain/sql.ts";
import type { Statement } from "../driver.ts";
import { executeMessages } from "./execute-messages.ts";
import { textOf, type Prepared, type PreparedStatements } from "./prepared-statements.ts";
import { ResultRows } from "./result-rows.ts";
import { RowTap } from "./row-tap.ts";

/** The calls of pg's protocol connection that pg-copy-streams and pg-cursor use too, and its types leave out. */
interface Protocol {
  readonly stream: Duplex;
  parse(message: { name: string; text: string }): void;
  close(message: { type: "S"; name: string }): void;
  sync(): void;
  sendCopyFromChunk(data: Buffer): void;
  endCopyFrom(): void;
  sendCopyFail(reason: string): void;
}

/** What a flight gave: the rows and the command tag of the statement that was wanted, and the tag of its last. */
export interface Answer {
  readonly rows: Row[];
  readonly tag: string;
  readonly lastTag: string;
}

export type Landing = Answer | { readonly error: unknown; readonly failed: Statement | undefined };

/**
 * Statements sent in one write and answered in one read. The server runs them in order, and after an error passes over
 * all the rest, so a COMMIT at the end is reached only if everything before it succeeded.
 */
export class Flight implements Submittable {
  readonly landing: Promise<Landing>;
  /** pg puts the function that ends a `query_timeout` here. */
  callback: (() => void) | undefined;
  readonly #protocol: Protocol;
  readonly #prepared: PreparedStatements | undefined;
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
  #result: ResultRows | undefined;
  #tap: RowTap | undefined;
  #tag = "";
  #lastTag = "";

  constructor(client: PoolClient, prepared: PreparedStatements | undefined) {
    this.landing = new Promise((land) => (this.#land = land));
    this.#protocol = client.connection as unknown as Protocol;
    this.#prepared = prepared;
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
    const { stream } = protocol;
    const statements = this.#statements;
    if (this.#isAway || (!this.#isComplete && this.#written === statements.length)) return;
    this.#isAway = this.#isComplete;
    // pg fails the flight when it hears of the end.
    if (!stream.writable) return;
    if (this.#wanted >= 0) this.#result = new ResultRows(statements[this.#wanted]?.meter);
    if (this.#result && this.#written === 0 && statements[this.#wanted]?.long)
      this.#tap = new RowTap(stream, this.#result);
    let isSynced = false;
    stream.cork();
    for (; this.#written < statements.length; this.#written++) {
      const statement = statements[this.#written] as Statement;
      isSynced = this.#isComplete && this.#written === statements.length - 1 && !statement.data;
      // The driver compiles each value to text or null.
      const values = statement.values as readonly (string | null)[];
      stream.write(executeMessages(this.#prepare(statement), values, this.#written === this.#wanted, isSynced));
      if (!statement.data) continue;
      protocol.sendCopyFromChunk(statement.data);
      protocol.endCopyFrom();
    }
    if (this.#isComplete && !isSynced) protocol.sync();
    stream.uncork();
  }

  #prepare(statement: Statement): string {
    const prepared = statement.frequent ? this.#prepared : undefined;
    const known = prepared?.find(statement);
    if (known?.ready) return known.name;
    const name = prepared ? (this.#preparing[this.#written] = prepared.add(statement)).name : "";
    // A flight before this one may have prepared it, or be about to. That no longer counts once it is closed here.
    if (prepared) this.#protocol.close({ type: "S", name });
    this.#protocol.parse({ name, text: textOf(statement) });
    return name;
  }

  handleRowDescription({ fields }: { fields: readonly { name: string; dataTypeID: number }[] }): void {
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
    this.#end({ error, failed: this.#statements[this.#done] });
  }

  handleReadyForQuery(): void {
    const error = this.#result?.failure;
    this.#end(
      error ? { error, failed: undefined } : { rows: this.#result?.rows ?? [], tag: this.#tag, lastTag: this.#lastTag },
    );
  }

  #end(landing: Landing): void {
    this.#tap?.remove();
    this.callback?.();
    this.#land(landing);
  }
}
