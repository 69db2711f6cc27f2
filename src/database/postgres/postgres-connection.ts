import type { PoolClient } from "pg";
import { sql, type Row, type Rows } from "../../domain/sql.ts";
import type { Cursor } from "../../domain/transaction.ts";
import { DatabaseError, OwnershipLostError } from "../../errors/errors.ts";
import { frequent, statement, withRowCount, type Connection, type Statement } from "../driver.ts";
import { RowMeter } from "../rows.ts";
import { classify } from "./pg.ts";
import { Pipeline, type Answer, type Outcome } from "./pipeline.ts";
import { decoderOf } from "./result-rows.ts";
import type { ClientSource, Session } from "./session.ts";
import { elementTypesOf, lookUpElements } from "./user-types.ts";

const COMMIT = frequent("commit");
const ROLLBACK = frequent("rollback");

/** How a fence that matches no row fails, and an assertion. */
const DIVISION_BY_ZERO = "22012";

const NO_ROWS = Object.freeze(withRowCount([], 0)) as Rows;

/** One transaction on a pooled client. */
export class PostgresConnection implements Connection {
  readonly native: PoolClient;
  intact = true;
  readonly #source: ClientSource;
  readonly #session: Session;
  /** BEGIN and its settings, which travel with the first statement. Without them, there is just one pipeline. */
  readonly #opening: readonly Statement[];
  #hasBegun = false;
  #released = false;
  #isDiscarded = false;
  /** The last pipeline, if it ends with COMMIT. */
  #committing: Pipeline | undefined;
  /** A pipeline that has been started and not completed: this transaction's first or, during a commit, the next one's. */
  #started: Pipeline | undefined;
  #handOver: ((next: Connection | undefined) => void) | undefined;

  constructor(source: ClientSource, session: Session, opening: readonly Statement[], started?: Pipeline) {
    this.native = session.client;
    this.#source = source;
    this.#session = session;
    this.#opening = opening;
    this.#started = started;
  }

  async run(statements: readonly Statement[]): Promise<Rows> {
    if (statements.length === 0 && this.#hasBegun) return withRowCount([], 0);
    const answer = this.#answer(await this.#send(statements));
    if (answer.unknown.length > 0) await this.#decodeUnknown(answer);
    return rowsOf(answer);
  }

  /** The statements of a pipeline without BEGIN are one transaction, which the server commits at the pipeline's end. */
  async #commitImplicitly(statements: readonly Statement[]): Promise<Rows> {
    const [only] = statements;
    // With nothing else to hold back, a fence need not fail on the server.
    const fence = statements.length === 1 && only?.fence && { text: only.text, values: only.values, frequent: true };
    const pipeline = this.#pipeline();
    const answer = this.#answer(
      await (fence ? pipeline.complete([fence]) : pipeline.complete(statements, statements.length - 1)),
    );
    this.#release(false);
    if (!fence) return rowsOf(answer);
    if (answer.lastTag === "UPDATE 0") throw new OwnershipLostError();
    return NO_ROWS;
  }

  async commit(statements: readonly Statement[]): Promise<Rows> {
    if (this.#opening.length === 0) return this.#commitImplicitly(statements);
    try {
      const answer = this.#answer(await this.#send(statements, COMMIT));
      // The server answers the COMMIT of an aborted transaction with ROLLBACK, and no error.
      if (answer.lastTag !== "COMMIT") throw new DatabaseError("fatal", undefined, "The transaction was rolled back.");
      if (this.#handOver && !this.#released) {
        this.#released = true;
        this.#handOver(new PostgresConnection(this.#source, this.#session, this.#opening, this.#started));
        this.#started = undefined;
      }
      this.#release(false);
      return rowsOf(answer);
    } finally {
      this.#committing = undefined;
      this.#handOver?.(undefined);
      // A link to the next transaction would keep every later chunk's rows in memory until a full collection.
      this.#handOver = undefined;
    }
  }

  follow(statements: readonly Statement[]): Promise<Connection | undefined> | undefined {
    // A pooler may give the server's session to somebody else as soon as this transaction ends.
    if (!this.#committing?.isSent || this.#handOver || this.#isDiscarded || !this.#session.prepared) return undefined;
    this.#started = this.#pipeline().start([...this.#opening, ...statements]);
    return new Promise((resolve) => (this.#handOver = resolve));
  }

  discard(): void {
    this.#isDiscarded = true;
  }

  resetSession(): readonly Statement[] {
    this.#isDiscarded ||= this.#session.hasTemporaries;
    return this.#session.reset;
  }

  /** Runs a query and rolls back, in one round trip. The rollback undoes whatever the query has set in the session. */
  async runAndRollBack(query: Statement): Promise<Rows> {
    const answer = this.#answer(await this.#send([query], ROLLBACK));
    if (answer.unknown.length > 0) await this.#decodeUnknown(answer);
    this.#release(false);
    return rowsOf(answer);
  }

  async rollback(atOnce: boolean): Promise<void> {
    if (this.#released) return;
    if (atOnce || !this.intact) return this.#release(true);
    if (!this.#hasBegun && !this.#started) return this.#release(false);
    await this.#started?.complete();
    this.#release("error" in (await new Pipeline(this.native, undefined).complete([ROLLBACK])));
  }

  /** Looks up the types that the client has met for the first time, and decodes the arrays among them. */
  async #decodeUnknown({ rows, unknown }: Answer): Promise<void> {
    const elements = elementTypesOf(this.native);
    const lookUp = lookUpElements(unknown.map(({ dataTypeID }) => dataTypeID));
    for (const { type, element } of this.#answer(await this.#pipeline().complete([lookUp], 0)).rows) {
      elements.set(type as number, element as number | null);
    }
    for (const { name, dataTypeID } of unknown) {
      const decode = decoderOf(dataTypeID, elements);
      if (decode) for (const row of rows) if (typeof row[name] === "string") row[name] = decode(row[name]);
    }
  }

  #pipeline(): Pipeline {
    return new Pipeline(this.native, this.#session.prepared);
  }

  #send(statements: readonly Statement[], ending?: Statement): Promise<Outcome> {
    const all = this.#hasBegun ? [...statements] : [...this.#opening, ...statements];
    const wanted = statements.length > 0 ? all.length - 1 : -1;
    const pipeline = this.#started ?? this.#pipeline();
    this.#started = undefined;
    this.#hasBegun = true;
    if (ending) all.push(ending);
    if (ending === COMMIT) this.#committing = pipeline;
    return pipeline.complete(all, wanted);
  }

  #answer(outcome: Outcome): Answer {
    if ("rows" in outcome) return outcome;
    const error = classify(outcome.error, columnAtFault(outcome.error, outcome.failed));
    // After pg's own time-out, the statement is still running.
    if (error.kind === "connection" || error.driverCode === undefined) this.intact = false;
    if (error.driverCode !== DIVISION_BY_ZERO) throw error;
    throw outcome.failed?.fence ? new OwnershipLostError() : (outcome.failed?.asserts?.() ?? error);
  }

  #release(destroy: boolean): void {
    if (!this.#released) this.#source.giveBack(this.#session, destroy || this.#isDiscarded);
    this.#released = true;
    this.intact = false;
  }
}

/** The start of a message. Of a value that an INSERT cannot read, the server gives only the parameter's number. */
function columnAtFault(error: unknown, failed: Statement | undefined): string {
  const number = /^unnamed portal parameter \$(\d+)/m.exec((error as { where?: string }).where ?? "")?.[1];
  const column = failed?.columns?.[(Number(number) - 1) % failed.columns.length];
  return column ? `Column "${column.name}": ` : "";
}

function rowsOf({ rows, tag }: Answer): Rows {
  return withRowCount(rows, Number(tag.slice(tag.lastIndexOf(" ") + 1)) || 0);
}

const NAME = "batchwright_rows";

const SETTINGS = [
  // The server would otherwise plan for the first tenth of the rows, and all of them are read.
  "set local cursor_tuple_fraction = 1",
  // The transaction is idle for as long as the rows before are being processed.
  "set local idle_in_transaction_session_timeout = 0",
].map(statement);

type CursorConnection = Pick<Connection, "run" | "rollback">;

/** Declares a cursor for a query, or calls a procedure that opens one. It takes over `connection`, a new transaction. */
export async function openCursor(connection: CursorConnection, query: Statement): Promise<Cursor> {
  try {
    const name = sql.id(await declare(connection, query)).render(String);
    // This gives the columns and no row. Their types could not be looked up in the middle of a fetch.
    await connection.run([statement(`fetch 0 from ${name}`)]);
    return cursorOn(connection, name);
  } catch (error) {
    await connection.rollback(false);
    throw error;
  }
}

type Part = { readonly rows: Row[]; readonly isLast: boolean };

/** A FETCH is limited only in rows. If they turn out large, its answer is taken in parts, with the socket paused between. */
function cursorOn(connection: CursorConnection, name: string): Cursor {
  let rows: Row[] = [];
  /** The FETCH whose last part has not been taken. */
  let fetching: Promise<Part> | undefined;
  let onPart: (part: Part) => void;
  let resume: (() => void) | undefined;
  const drain = (part: Row[]): Promise<void> => {
    onPart({ rows: part, isLast: false });
    return new Promise((resolve) => (resume = resolve));
  };
  const nextPart = async (limit: number): Promise<Row[]> => {
    const early = new Promise<Part>((resolve) => (onPart = resolve));
    const query = { ...statement(`fetch ${limit} from ${name}`), long: true, meter: new RowMeter(drain) };
    fetching ??= Promise.resolve(connection.run([query])).then((last) => ({ rows: last, isLast: true }));
    resume?.();
    const part = await Promise.race([early, fetching]);
    if (part.isLast) fetching = undefined;
    return part.rows;
  };
  return {
    async fetch(limit) {
      // The last part of an answer may be empty although the cursor has more.
      if (rows.length === 0 && fetching) rows = await nextPart(limit);
      if (rows.length === 0) rows = await nextPart(limit);
      return rows.splice(0, limit);
    },
    // A fetch that is under way may never end.
    close: () => connection.rollback(true),
  };
}

async function declare(connection: CursorConnection, query: Statement): Promise<string> {
  if (!/^\s*call\b/i.test(query.text)) {
    await connection.run([...SETTINGS, { ...query, text: `declare ${NAME} no scroll cursor for ${query.text}` }]);
    return NAME;
  }
  const [results = {}] = await connection.run([...SETTINGS, query]);
  const open = await connection.run([statement("select name from pg_cursors where name <> ''")]);
  const name = Object.values(results).find((value) => open.some((cursor) => cursor.name === value));
  if (typeof name === "string") return name;
  const message = "The procedure gave no rows: it needs a refcursor that it opens, as an OUT parameter.";
  throw new DatabaseError("fatal", undefined, message);
}
