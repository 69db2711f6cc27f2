import type { PoolClient } from "pg";
import { DatabaseError, OwnershipLostError } from "../../errors/errors.ts";
import type { Rows } from "../../domain/sql.ts";
import { frequent, statement, withRowCount, type Connection, type Statement } from "../driver.ts";
import type { ClientSource } from "./client-source.ts";
import { Flight, type Answer, type Landing } from "./flight.ts";
import { classify } from "./postgres-errors.ts";
import type { Session } from "./session.ts";

const COMMIT = frequent("commit");
const ROLLBACK = statement("rollback");

/** How a fence that matches no row fails. */
const DIVISION_BY_ZERO = "22012";

const NO_ROWS = Object.freeze(withRowCount([], 0)) as Rows;

/** One transaction on a pooled client. */
export class PostgresConnection implements Connection {
  readonly native: PoolClient;
  intact = true;
  readonly #source: ClientSource;
  readonly #session: Session;
  /** BEGIN and its settings, which travel with the first statement. Without them, there is just one flight. */
  readonly #opening: readonly Statement[];
  #hasBegun = false;
  #released = false;
  /** The last flight, if it ends with COMMIT. */
  #committing: Flight | undefined;
  /** A flight that has been started and not completed: this transaction's first or, during a commit, the next one's. */
  #started: Flight | undefined;
  #handOver: ((next: Connection | undefined) => void) | undefined;

  constructor(source: ClientSource, session: Session, opening: readonly Statement[], started?: Flight) {
    this.native = session.client;
    this.#source = source;
    this.#session = session;
    this.#opening = opening;
    this.#started = started;
  }

  async run(statements: readonly Statement[]): Promise<Rows> {
    if (statements.length === 0 && this.#hasBegun) return withRowCount([], 0);
    return rowsOf(this.#answer(await this.#send(statements, false)));
  }

  commit(statements: readonly Statement[]): Promise<Rows> {
    return this.#opening.length === 0 ? this.#commitImplicitly(statements) : this.#commit(statements);
  }

  /** The statements of a flight without BEGIN are one transaction, which the server commits at the flight's end. */
  async #commitImplicitly(statements: readonly Statement[]): Promise<Rows> {
    const [only] = statements;
    // With nothing else to hold back, a fence need not fail on the server.
    const fence = statements.length === 1 && only?.fence && { text: only.text, values: only.values, frequent: true };
    const flight = this.#flight();
    const answer = this.#answer(
      await (fence ? flight.complete([fence]) : flight.complete(statements, statements.length - 1)),
    );
    this.#release(false);
    if (!fence) return rowsOf(answer);
    if (answer.lastTag === "UPDATE 0") throw new OwnershipLostError();
    return NO_ROWS;
  }

  async #commit(statements: readonly Statement[]): Promise<Rows> {
    try {
      const answer = this.#answer(await this.#send(statements, true));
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
    if (!this.#committing?.isAway || this.#handOver || !this.#session.prepared) return undefined;
    this.#started = this.#flight().start([...this.#opening, ...statements]);
    return new Promise((resolve) => (this.#handOver = resolve));
  }

  async rollback(atOnce: boolean): Promise<void> {
    if (this.#released) return;
    if (atOnce || !this.intact) return this.#release(true);
    if (!this.#hasBegun && !this.#started) return this.#release(false);
    await this.#started?.complete();
    this.#release("error" in (await this.#flight().complete([ROLLBACK])));
  }

  #flight(): Flight {
    return new Flight(this.native, this.#session.prepared);
  }

  #send(statements: readonly Statement[], commits: boolean): Promise<Landing> {
    const all = this.#hasBegun ? [...statements] : [...this.#opening, ...statements];
    const wanted = statements.length > 0 ? all.length - 1 : -1;
    const flight = this.#started ?? this.#flight();
    this.#started = undefined;
    this.#hasBegun = true;
    if (commits) {
      all.push(COMMIT);
      this.#committing = flight;
    }
    return flight.complete(all, wanted);
  }

  #answer(landing: Landing): Answer {
    if ("rows" in landing) return landing;
    const error = classify(landing.error);
    // After pg's own time-out, the statement is still running.
    if (error.kind === "connection" || error.driverCode === undefined) this.intact = false;
    throw landing.failed?.fence && error.driverCode === DIVISION_BY_ZERO ? new OwnershipLostError() : error;
  }

  #release(destroy: boolean): void {
    if (!this.#released) this.#source.giveBack(this.#session, destroy);
    this.#released = true;
    this.intact = false;
  }
}

function rowsOf({ rows, tag }: Answer): Rows {
  return withRowCount(rows, countIn(tag));
}

function countIn(tag: string): number {
  return Number(tag.slice(tag.lastIndexOf(" ") + 1)) || 0;
}
