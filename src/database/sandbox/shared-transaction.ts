import { DatabaseError } from "../../errors/errors.ts";
import { after, isPromiseLike, settled, type Awaitable } from "../../runtime/awaitable.ts";
import { Mutex } from "../../runtime/mutex.ts";
import { outside } from "../ambient.ts";
import { frequent, withRowCount, type Connection, type Driver, type Statement } from "../driver.ts";
import type { SandboxRules } from "./sandbox-rules.ts";

const [TRANSACTION, QUERY] = [savepoint("batchwright_sandbox"), savepoint("batchwright_sandbox_query")];

function savepoint(name: string): Record<"begin" | "release" | "undo", Statement[]> {
  const release = [frequent(`release savepoint ${name}`)];
  return {
    begin: [frequent(`savepoint ${name}`)],
    release,
    undo: [frequent(`rollback to savepoint ${name}`), ...release],
  };
}

/** How long a transaction waits for its turn before it reports a conflict, as it would on a busy database. */
const TURN_WAIT_MS = 2000;

/**
 * One real transaction that is never committed, in which savepoints stand for transactions. Those take turns, because a
 * rollback to a savepoint undoes all that has come since. Every method is synchronous where the library is.
 */
export class SharedTransaction {
  readonly #driver: Driver;
  readonly #rules: SandboxRules;
  readonly #onEnd: () => void;
  readonly #mutex = new Mutex();
  #connection: Connection | undefined;
  /** Settles when all that has been asked of the connection is done. */
  #busy: Promise<void> | undefined;
  #isClosed = false;
  /** Whether a savepoint that stands for a transaction is open. */
  isInTransaction = false;
  /** The error by which the database has told of a change that no rollback undoes, if it has. */
  lasting: unknown;

  /** `onEnd` is told when such a savepoint ends. */
  constructor(driver: Driver, rules: SandboxRules, onEnd: () => void) {
    this.#driver = driver;
    this.#rules = rules;
    this.#onEnd = onEnd;
  }

  /** Until it has, the database is as others see it, and nothing in it is locked. */
  get hasBegun(): boolean {
    return this.#connection !== undefined || this.#busy !== undefined;
  }

  async begin(): Promise<Connection> {
    if (!(await this.#mutex.lock(TURN_WAIT_MS))) throw this.#taken();
    return this.#beginWith(() => outside(() => this.#driver.begin({})));
  }

  beginNow(begin: () => Connection): Connection {
    if (this.#busy || !this.#mutex.tryLock()) throw this.#taken();
    // Only a synchronous library offers this, and nothing else is under way.
    return this.#beginWith(begin) as Connection;
  }

  /** Runs `work`, which only reads, so that neither its failure nor its settings reach the transaction. */
  query<T>(work: (connection: Connection) => Awaitable<T>): Awaitable<T> {
    const { enter, leave } = this.#rules.readOnly;
    return this.#use((connection) =>
      after(connection.run([...QUERY.begin, ...enter]), () =>
        ending(
          () => work(connection),
          () => connection.run([...leave, ...QUERY.undo]),
        ),
      ),
    );
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#connection?.rollback(this.#busy !== undefined);
  }

  #beginWith(begin: () => Awaitable<Connection>): Awaitable<Connection> {
    const open = (): Awaitable<unknown> =>
      this.#connection ??
      after(begin(), (connection) => {
        this.#connection = connection;
        return this.#rules.begin?.(connection);
      });
    const enter = (connection: Connection): Awaitable<Connection> =>
      after(connection.run(TRANSACTION.begin), () => this.#transactionOn(connection));
    return failing(
      () => after(this.#inTurn(open), () => this.#use(enter)),
      (error) => {
        this.#mutex.unlock();
        return error;
      },
    );
  }

  #transactionOn(real: Connection): Connection {
    this.isInTransaction = true;
    let isOpen = true;
    const use = <T>(work: () => Awaitable<T>): Awaitable<T> =>
      this.#use(() => {
        if (!isOpen) throw new DatabaseError("fatal", undefined, "The transaction was rolled back.");
        return work();
      });
    const end = (): void => {
      if (!isOpen) return;
      isOpen = this.isInTransaction = false;
      this.#onEnd();
      this.#mutex.unlock();
    };
    return {
      native: real.native,
      get intact() {
        return isOpen && real.intact;
      },
      run: (statements) => use(() => real.run(statements)),
      lend: async (work) => use(() => work(real.native)),
      commit: async (statements) =>
        use(async () => {
          const rows = await real.run(statements);
          await this.#rules.commit(real);
          await real.run(TRANSACTION.release);
          end();
          return rows;
        }),
      resetSession: () => real.resetSession?.() ?? [],
      // What would have to be discarded is refused.
      discard() {},
      rollback: async (atOnce) => {
        const mayBeStuck = atOnce && this.#busy !== undefined;
        const undoing = settled((async () => use(() => ending(() => real.run(TRANSACTION.undo), end)))()).then(end);
        if (!mayBeStuck) await undoing;
      },
    };
  }

  /** No error of a transaction that has been lost may pass for one to retry, since all earlier work has gone with it. */
  #use<T>(work: (connection: Connection) => Awaitable<T>): Awaitable<T> {
    return this.#inTurn(() => {
      const connection = this.#connection;
      if (this.#isClosed || !connection?.intact) throw this.#lost(undefined);
      return failing(
        () => work(connection),
        (error) => {
          if (this.#rules.isLasting?.(error)) this.lasting = error;
          return connection.intact ? error : this.#lost(error);
        },
      );
    });
  }

  #inTurn<T>(work: () => Awaitable<T>): Awaitable<T> {
    const result = this.#busy ? this.#busy.then(work) : work();
    if (!isPromiseLike(result)) return result;
    const free = (): void => {
      if (this.#busy === busy) this.#busy = undefined;
    };
    const busy: Promise<void> = (this.#busy = Promise.resolve(result).then(free, free));
    return result;
  }

  #taken(): DatabaseError {
    return new DatabaseError(
      "conflict",
      undefined,
      `Another transaction of the dry run is open in ${this.#driver.location}.`,
    );
  }

  #lost(cause: unknown): DatabaseError {
    const why = cause instanceof DatabaseError ? ` (${cause.message})` : "";
    const message = `The dry run's one transaction in ${this.#driver.location} has ended${why}, and all its work with it. Start the dry run again.`;
    return new DatabaseError("fatal", undefined, message);
  }
}

/** A transaction without statements, which needs no turn and no lock. */
export const EMPTY_TRANSACTION: Connection = {
  native: undefined,
  intact: true,
  run: () => withRowCount([], 0),
  commit: () => withRowCount([], 0),
  discard() {},
  rollback() {},
};

/** As `catch` with a throw of what `replace` gives, but synchronous if `work` is. */
function failing<T>(work: () => Awaitable<T>, replace: (error: unknown) => Awaitable<unknown>): Awaitable<T> {
  const fail = (error: unknown): Awaitable<never> =>
    after(replace(error), (replaced) => {
      throw replaced;
    });
  try {
    const result = work();
    return isPromiseLike(result) ? result.then(undefined, fail) : result;
  } catch (error) {
    return fail(error);
  }
}

/** As `finally`, but synchronous if both are. */
function ending<T>(work: () => Awaitable<T>, end: () => Awaitable<unknown>): Awaitable<T> {
  return after(
    failing(work, (error) => after(end(), () => error)),
    (result) => after(end(), () => result),
  );
}
