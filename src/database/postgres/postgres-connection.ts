import type { PoolClient } from "pg";
import { DatabaseError, OwnershipLostError } from "../../domain/errors.ts";
import type { Rows } from "../../domain/sql.ts";
import { frequent, statement, withRowCount, type Connection, type Statement } from "../driver.ts";
import { Flight, type Landing, type Session } from "./flight.ts";
import { classify } from "./postgres-errors.ts";

const COMMIT = frequent("commit");
const ROLLBACK = statement("rollback");

/** How a fence that matches no row fails. */
const DIVISION_BY_ZERO = "22012";

type Success = Extract<Landing, { rows: Rows }>;

/** One transaction on a pooled client. */
export class PostgresConnection implements Connection {
  readonly native: PoolClient;
  intact = true;
  readonly #session: Session;
  /** BEGIN and its settings, which travel with the first statement. */
  readonly #opening: readonly Statement[];
  #hasBegun = false;
  #released = false;
  /** The last flight, if it ends with COMMIT. */
  #committing: Flight | undefined;
  /** A flight that has been started and not completed: this transaction's first or, during a commit, the next one's. */
  #started: Flight | undefined;
  #handOver: ((next: Connection | undefined) => void) | undefined;

  constructor(client: PoolClient, session: Session, opening: readonly Statement[], started?: Flight) {
    this.native = client;
    this.#session = session;
    this.#opening = opening;
    this.#started = started;
  }

  async run(statements: readonly Statement[]): Promise<Rows> {
    if (statements.length === 0 && this.#hasBegun) return withRowCount([], 0);
    return (await this.#send(statements, false)).rows;
  }

  async commit(statements: readonly Statement[]): Promise<Rows> {
    try {
      const { rows, lastTag } = await this.#send(statements, true);
      // The server answers the COMMIT of an aborted transaction with ROLLBACK, and no error.
      if (lastTag !== "COMMIT") throw new DatabaseError("fatal", undefined, "The transaction was rolled back.");
      if (this.#handOver && !this.#released) {
        this.#released = true;
        this.#handOver(new PostgresConnection(this.native, this.#session, this.#opening, this.#started));
      }
      this.#release(false);
      return rows;
    } finally {
      this.#committing = undefined;
      this.#handOver?.(undefined);
    }
  }

  follow(statements: readonly Statement[]): Promise<Connection | undefined> | undefined {
    // A pooler may give the server's session to somebody else as soon as this transaction ends.
    if (!this.#committing?.isAway || this.#handOver || !this.#session.prepared) return undefined;
    this.#started = new Flight(this.native, this.#session).start([...this.#opening, ...statements]);
    return new Promise((resolve) => (this.#handOver = resolve));
  }

  async rollback(atOnce: boolean): Promise<void> {
    if (this.#released) return;
    if (atOnce || !this.intact) return this.#release(true);
    if (!this.#hasBegun && !this.#started) return this.#release(false);
    await this.#started?.complete();
    this.#release("error" in (await new Flight(this.native, this.#session).complete([ROLLBACK])));
  }

  async #send(statements: readonly Statement[], commits: boolean): Promise<Success> {
    const all = this.#hasBegun ? [...statements] : [...this.#opening, ...statements];
    const wanted = statements.length > 0 ? all.length - 1 : -1;
    const flight = this.#started ?? new Flight(this.native, this.#session);
    this.#started = undefined;
    this.#hasBegun = true;
    if (commits) {
      all.push(COMMIT);
      this.#committing = flight;
    }
    const landing = await flight.complete(all, wanted);
    if ("rows" in landing) return landing;
    const error = classify(landing.error);
    if (error.kind === "connection") this.intact = false;
    throw landing.failed?.fence && error.driverCode === DIVISION_BY_ZERO ? new OwnershipLostError() : error;
  }

  #release(destroy: boolean): void {
    if (!this.#released) this.native.release(destroy);
    this.#released = true;
    this.intact = false;
  }
}
