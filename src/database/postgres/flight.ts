import type { Connection as Wire, Submittable } from "pg";
import type { Row, Rows } from "../../domain/sql.ts";
import { withRowCount, type Statement } from "../driver.ts";
import type { Decoder } from "./postgres-decoding.ts";

/** The calls of pg's protocol connection that pg-copy-streams and pg-cursor use too, and its types leave out. */
interface Protocol {
  readonly stream: { cork(): void; uncork(): void };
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

export interface Session {
  readonly decoders: ReadonlyMap<number, Decoder>;
  /** The statements prepared in this server session, by text. Undefined behind a pooler, where sessions change. */
  readonly prepared: Map<string, { readonly name: string; ready: boolean }> | undefined;
}

export type Landing =
  | { readonly rows: Rows; readonly lastTag: string }
  | { readonly error: unknown; readonly failed: Statement | undefined };

/**
 * Statements sent in one write and answered in one read. The server runs them in order, and after an error passes over
 * all the rest, so a COMMIT at the end is reached only if everything before it succeeded.
 */
export class Flight implements Submittable {
  readonly #statements: readonly Statement[];
  /** The index of the statement whose rows are wanted. */
  readonly #wanted: number;
  readonly #session: Session;
  readonly #land: (landing: Landing) => void;
  #done = 0;
  #columns: { readonly name: string; readonly decode: Decoder | undefined }[] = [];
  readonly #rows: Row[] = [];
  #rowCount = 0;
  #lastTag = "";

  constructor(statements: readonly Statement[], wanted: number, session: Session, land: (landing: Landing) => void) {
    this.#statements = statements;
    this.#wanted = wanted;
    this.#session = session;
    this.#land = land;
  }

  submit(wire: Wire): void {
    const protocol = wire as unknown as Protocol;
    protocol.stream.cork();
    this.#statements.forEach((statement, index) => {
      protocol.bind({ statement: this.#prepare(protocol, statement), values: statement.values });
      if (index === this.#wanted) protocol.describe({ type: "P" });
      protocol.execute();
      if (!statement.data) return;
      protocol.sendCopyFromChunk(statement.data);
      protocol.endCopyFrom();
    });
    protocol.sync();
    protocol.stream.uncork();
  }

  #prepare(protocol: Protocol, statement: Statement): string {
    const prepared = statement.frequent ? this.#session.prepared : undefined;
    let entry = prepared?.get(statement.text);
    if (entry?.ready) return entry.name;
    if (prepared && !entry) prepared.set(statement.text, (entry = { name: `bw${prepared.size}`, ready: false }));
    const name = entry?.name ?? "";
    // A flight that failed may or may not have prepared it.
    if (entry) protocol.close({ type: "S", name });
    // A miss must be an error on the server, because the COMMIT is already on its way.
    const { text, fence } = statement;
    protocol.parse({ name, text: fence ? `with hit as (${text} returning 1) select 1 / count(*) from hit` : text });
    return name;
  }

  handleRowDescription({ fields }: { fields: readonly { name: string; dataTypeID: number }[] }): void {
    this.#columns = fields.map(({ name, dataTypeID }) => ({ name, decode: this.#session.decoders.get(dataTypeID) }));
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
    const statement = this.#statements[this.#done];
    const entry = statement?.frequent ? this.#session.prepared?.get(statement.text) : undefined;
    if (entry) entry.ready = true;
    if (this.#done++ === this.#wanted) this.#rowCount = Number(text.slice(text.lastIndexOf(" ") + 1)) || 0;
    this.#lastTag = text;
  }

  handleEmptyQuery(): void {
    this.#done++;
  }

  handleCopyInResponse(wire: Wire): void {
    if (this.#statements[this.#done]?.data) return;
    const protocol = wire as unknown as Protocol;
    protocol.sendCopyFail("use tableWriter or tx.insert to copy rows in");
    protocol.sync();
  }

  handleCopyData(): void {}

  handleError(error: unknown): void {
    this.#land({ error, failed: this.#statements[this.#done] });
  }

  handleReadyForQuery(): void {
    this.#land({ rows: withRowCount(this.#rows, this.#rowCount), lastTag: this.#lastTag });
  }
}
