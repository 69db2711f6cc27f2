import { isPromiseLike, settled, type Awaitable } from "../runtime/awaitable.ts";
import { TransactionError } from "../errors/errors.ts";
import type { Row, Rows, Sql } from "../domain/sql.ts";
import { statement, type BeginOptions, type Connection, type Driver, type Statement } from "./driver.ts";
import type { InsertedRows } from "./sent-statements.ts";

export interface TransactionOptions extends BeginOptions {
  /** Nothing is sent until this has resolved. If it rejects, so does everything here. */
  readonly after?: Promise<unknown> | undefined;
}

/** A writer may gather its errors and throw the first. One that catches millions must not fill the memory. */
const KEPT_FAILURES = 1000;

/**
 * A transaction that begins when it is first needed, and sends what is queued together with the next statement. So a
 * chunk can travel in one round trip, and user code that runs no SQL holds no connection and no lock.
 *
 * Once a statement has failed, every later one is refused until a savepoint is rolled back. Without that, SQLite would
 * go on, perhaps outside the transaction, and commit a checkpoint for rows that it does not have.
 */
export class DatabaseTransaction {
  readonly driver: Driver;
  /** A new claim changes the tag of a transaction that has not begun. */
  options: TransactionOptions;
  /** Told of the text of what readers, writers and hooks send. */
  onUserSql: ((text: string, rows?: InsertedRows) => void) | undefined;
  #connection: Connection | undefined;
  /** The connection that {@link lend} has last lent. */
  #lender: Connection | undefined;
  #queue: Statement[] = [];
  /** Settles when everything sent so far has been answered. */
  #turn: Promise<unknown> | undefined;
  #failure: { readonly error: unknown } | undefined;
  readonly #nativeFailures: unknown[] = [];
  #ended = false;
  #isCommitSent = false;
  /** Whether the transaction is no more than the statements that `commit` was given. */
  #isBare = false;
  #savepoints = 0;
  /** Whether the queue holds more than savepoint commands. */
  #unsettled = false;
  #hasUserSql = false;
  #altersSession = false;
  /** The transaction to send behind this one's commit. */
  #next: DatabaseTransaction | undefined;
  readonly #undo: (() => void)[] = [];
  readonly #afterCommit: (() => Awaitable<void>)[] = [];

  constructor(driver: Driver, options: TransactionOptions) {
    this.driver = driver;
    this.options = options;
    this.#turn = options.after?.catch((error: unknown) => this.fail(error));
  }

  /** The error that keeps this transaction from committing, if there is one. */
  get failure(): { readonly error: unknown } | undefined {
    return this.#failure;
  }

  /** What the latest errors of the library's own connection mean. They outlast a rollback to a savepoint. */
  get nativeFailures(): readonly unknown[] {
    return this.#nativeFailures;
  }

  /** Whether it has committed, or may have. */
  get isCommitSent(): boolean {
    return this.#isCommitSent;
  }

  /** Whether any statement has been queued or sent. */
  get isUsed(): boolean {
    return this.#connection !== undefined || this.#queue.length > 0;
  }

  queue(statements: readonly Statement[]): void {
    for (const each of statements) this.#queue.push(each);
    this.#unsettled ||= statements.length > 0;
  }

  /** Called for each statement of user code, so that what it sets in the session ends with this transaction. */
  noteUserSql(altersSession: boolean): void {
    this.#hasUserSql = true;
    this.#altersSession ||= altersSession;
  }

  /** Queues a statement of ours whose rows nobody needs. */
  defer(sql: Sql, options?: Partial<Pick<Statement, "fence" | "frequent" | "values">>): void {
    const own = { ...this.driver.compile(sql), ...options };
    const role = this.#hasUserSql && this.driver.ownRole;
    this.queue(role ? [role.enter, own, role.leave] : [own]);
  }

  /** Runs a statement of ours. */
  async query<R = Row>(sql: Sql): Promise<Rows<R>> {
    const own = this.driver.compile(sql);
    const role = this.#hasUserSql && this.driver.ownRole;
    const rows = this.run(role ? [role.enter, own] : [own]);
    if (role) this.#queue.push(role.leave);
    return (await rows) as Rows<R>;
  }

  /** Sends the queue and `statements`. With `recovers`, they roll a savepoint back and so clear a failure. */
  run(statements: readonly Statement[], recovers = false): Promise<Rows> {
    const batch = this.#takeQueue(statements);
    return this.#inTurn((connection) => connection.run(batch), recovers);
  }

  /** Sends what is queued, so that its errors surface now. */
  async settle(): Promise<void> {
    if (this.#unsettled) await this.run([]);
  }

  /**
   * Lets the database start on what is queued as soon as it has committed `previous`, without a round trip between
   * them. The outcome is the same either way: this transaction still commits only when it is told to.
   */
  sendBehind(previous: DatabaseTransaction): void {
    if (previous.#isCommitSent) this.#follow(previous);
    else previous.#next = this;
  }

  #follow(previous: DatabaseTransaction): void {
    if (this.#ended || this.#connection || !this.#unsettled || this.#altersSession || previous.#isBare) return;
    const following = previous.#connection?.follow?.(this.#queue)?.then(async (connection) => {
      this.#connection = connection;
      if (this.#ended) await this.#letGo(false);
    });
    if (following) this.#turn = Promise.all([this.#turn, following]);
  }

  /**
   * Lets the database start on what is queued while more is being prepared, where it can. It then holds its locks, and
   * has no connection to lend, so no user code may run in the rest of this transaction.
   */
  sendEarly(): void {
    if (this.#turn || this.#failure || this.#ended || !this.#unsettled) return;
    this.#connection ??= this.driver.beginEarly?.();
    this.#connection?.send?.(this.#queue.splice(0));
  }

  /** Begins now, and waits for the database's lock if it has one. */
  async open(): Promise<void> {
    await this.run([]);
  }

  /** Lends the library's own connection to `use`, in turn with our statements. Its errors are thrown as they are. */
  lend<T>(use: (native: unknown) => Promise<T>, recovers: boolean): Promise<T> {
    const batch = this.#takeQueue([]);
    const fail = (error: unknown): never => this.#failNatively(error);
    const hand = (connection: Connection): Promise<T> => {
      this.#lender = connection;
      return (connection.lend?.(use) ?? use(connection.native)).catch(fail);
    };
    return this.#inTurn((connection) => {
      // Even an empty batch has a connection begin. Later it would only cost promises, which an ORM pays for on each row.
      if (batch.length === 0 && connection === this.#lender) return hand(connection);
      return Promise.resolve(connection.run(batch)).then(() => hand(connection));
    }, recovers);
  }

  /** The same, for a library that is synchronous. */
  lendNow<T>(use: (native: unknown) => T, recovers: boolean): T {
    this.#check(recovers);
    try {
      const connection = (this.#connection ??= this.driver.beginNow?.());
      if (!connection) throw new TransactionError("This database cannot be used synchronously.");
      void connection.run(this.#takeQueue([]));
      return use(connection.native);
    } catch (error) {
      return this.#failNatively(error);
    }
  }

  /** Runs `work`. If it or its statements fail, they are undone, and the transaction can go on. */
  async savepoint<T>(work: () => Awaitable<T>): Promise<T> {
    await this.settle();
    await this.#turn;
    this.#check(false);
    const name = `batchwright_${++this.#savepoints}`;
    const start = statement(`savepoint ${name}`);
    const [undoFrom, afterCommitFrom] = [this.#undo.length, this.#afterCommit.length];
    /** Takes the savepoint, and all after it, off the queue if it has not been sent. */
    const withdraw = (): boolean => this.#queue.includes(start) && !!this.#queue.splice(this.#queue.indexOf(start));
    this.#queue.push(start);
    try {
      const result = await work();
      await this.settle();
      if (this.#failure) throw this.#failure.error;
      if (!withdraw()) this.#queue.push(statement(`release savepoint ${name}`));
      return result;
    } catch (error) {
      await this.#turn;
      const isWithdrawn = withdraw();
      if (!isWithdrawn) this.#queue = [`rollback to savepoint ${name}`, `release savepoint ${name}`].map(statement);
      this.#unsettled = false;
      if (!this.#ended && (this.#connection?.intact ?? isWithdrawn)) this.#failure = undefined;
      this.#afterCommit.length = afterCommitFrom;
      this.#undoDownTo(undoFrom);
      throw error;
    }
  }

  onRollback(undo: () => void): void {
    this.#undo.push(undo);
  }

  get hasUndo(): boolean {
    return this.#undo.length > 0;
  }

  /** Drops the `onRollback` callbacks, for work that will not be done again whatever becomes of the transaction. */
  forgetUndo(): void {
    this.#undo.length = 0;
  }

  onCommit(action: () => Awaitable<void>): void {
    this.#afterCommit.push(action);
  }

  /** Keeps the transaction from committing. */
  fail(error: unknown): void {
    this.#failure ??= { error };
  }

  /** Sends the queue, `last` and COMMIT in one round trip, and resolves to the rows of the last statement. */
  async commit(last: readonly Statement[] = []): Promise<Rows> {
    this.#isBare = !this.isUsed;
    const batch = this.#takeQueue(last);
    const { tag, brief, urgent, background, schemaFence } = this.options;
    const whole = this.#isBare || this.#altersSession ? undefined : batch;
    const options = {
      tag,
      brief,
      urgent,
      background,
      schemaFence,
      bare: this.#isBare,
      isEmpty: batch.length === 0,
      whole,
    };
    const rows = await this.#inTurn(
      (connection) => {
        this.#ended = this.#isCommitSent = true;
        if (this.#altersSession) connection.discard();
        const reset = this.#hasUserSql && !this.#isBare && connection.resetSession?.();
        const committing = connection.commit(reset ? batch.toSpliced(batch.length - last.length, 0, ...reset) : batch);
        if (this.#next) this.#next.#follow(this);
        // A link to the next transaction would keep every later chunk's rows in memory until a full collection.
        this.#next = undefined;
        return committing;
      },
      false,
      options,
    );
    this.#connection = undefined;
    this.#undo.length = 0;
    return rows;
  }

  /** What was to be done after the commit. */
  get afterCommit(): readonly (() => Awaitable<void>)[] {
    return this.#afterCommit;
  }

  /** Rolls back, after the statements that are under way. Never throws, and does nothing after a commit. */
  async rollback(): Promise<void> {
    this.#ended = true;
    await this.#turn;
    await this.#letGo(false);
  }

  /** Rolls back without waiting for a statement that may never return. */
  async abandon(): Promise<void> {
    this.#ended = true;
    await this.#letGo(true);
  }

  /** Lets go of the connection, as after a commit whose outcome is unknown, and undoes nothing in memory. */
  async disconnect(atOnce = false): Promise<void> {
    const connection = this.#connection;
    this.#connection = undefined;
    if (this.#altersSession) connection?.discard();
    await connection?.rollback(atOnce);
  }

  async #letGo(atOnce: boolean): Promise<void> {
    await this.disconnect(atOnce);
    this.#undoDownTo(0);
  }

  #undoDownTo(length: number): void {
    for (const undo of this.#undo.splice(length).reverse()) undo();
  }

  #takeQueue(extra: readonly Statement[]): readonly Statement[] {
    if (this.#queue.length === 0) return extra;
    this.#unsettled = false;
    return this.#queue.splice(0).concat(extra);
  }

  #inTurn<T>(
    use: (c: Connection) => Awaitable<T>,
    recovers: boolean,
    options: BeginOptions = this.options,
  ): Promise<T> {
    const act = async (): Promise<T> => {
      this.#check(recovers);
      try {
        if (!this.#connection) {
          const begun = this.driver.begin(options);
          this.#connection = isPromiseLike(begun) ? await begun : begun;
          if (this.#ended) await this.#letGo(false);
          this.#check(false);
        }
        return await use(this.#connection);
      } catch (error) {
        this.fail(error);
        throw error;
      }
    };
    const result = this.#turn ? this.#turn.then(act) : act();
    this.#turn = settled(result);
    return result;
  }

  #check(recovers: boolean): void {
    if (recovers && this.#connection?.intact) this.#failure = undefined;
    if (this.#failure) throw this.#failure.error;
    if (this.#ended) throw new TransactionError("The transaction has ended.");
  }

  #failNatively(error: unknown): never {
    const failure = this.driver.classify(error);
    if (this.#nativeFailures.push(failure) > KEPT_FAILURES) this.#nativeFailures.shift();
    this.fail(failure);
    throw error;
  }
}
