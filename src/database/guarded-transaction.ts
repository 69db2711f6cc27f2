import { AsyncLocalStorage } from "node:async_hooks";
import { setImmediate as nextTurn } from "node:timers/promises";
import { standsFor } from "../domain/retry.ts";
import { sql, type Row, type Rows, type Sql, type SqlTag } from "../domain/sql.ts";
import type { Column, DialectName, Table, Transaction } from "../domain/transaction.ts";
import { DatabaseError, LateStatementError, messageOf, TransactionError } from "../errors/errors.ts";
import type { Awaitable } from "../runtime/awaitable.ts";
import { callWithin, countIfUnmarked, watchOutsideWrites, type Call, type Nesting } from "./ambient.ts";
import type { DatabaseTransaction } from "./database-transaction.ts";
import { frequent, statement, type Driver, type Guard, type Isolation, type Statement } from "./driver.ts";
import { LooseEnds } from "./loose-ends.ts";
import type { ItemLayout } from "./row-encoder.ts";
import { failureBehind } from "./wrapped-errors.ts";

export interface GuardOptions {
  /** Watches for work that outlives the call. It slows promises down, so it is for a step's first call. */
  readonly watch: boolean;
  /** The async callbacks that the call has started. They are waited for, but can no longer use its handle. */
  readonly callbacks?: { pending(): Promise<unknown> | undefined; drain(): Promise<void> } | undefined;
  /** Told of a statement that came after the commit was sent. */
  readonly onStray: (error: Error) => void;
  /** Told that the call needs a stricter transaction. Given by a caller that repeats it after a conflict. */
  readonly onIsolation?: (isolation: Isolation) => void;
}

/**
 * Calls user code with a handle on `transaction` that is good for this one call. It throws unless all that the code
 * sent has succeeded and nothing is still to come, so that a commit after it never moves past missing rows.
 */
export async function guarded<T>(
  transaction: DatabaseTransaction,
  options: GuardOptions,
  work: (tx: Transaction) => Awaitable<T>,
): Promise<T> {
  const handle = new GuardedTransaction(transaction, options);
  const looseEnds = options.watch ? new LooseEnds() : undefined;
  const countOff = countIfUnmarked();
  const hasWaitedForOutsideWrite = watchOutsideWrites();
  try {
    const result = await callWithin(handle, () => (looseEnds ? looseEnds.watch(() => work(handle)) : work(handle)));
    if (hasWaitedForOutsideWrite()) handle.refuse(LOST_CONTEXT);
    const isInUse = handle.revoke("returned");
    // One turn of the event loop lets the statements of a forgotten chain of promises show up.
    if (isInUse) await nextTurn();
    const callbacks = options.callbacks?.pending();
    if (callbacks) await Promise.race([callbacks, transaction.failure ?? handle.misused()]);
    if (looseEnds && !transaction.failure) await looseEnds.wait(handle.misused());
    handle.checkOutcome();
    return result;
  } catch (error) {
    handle.revoke("threw");
    await options.callbacks?.drain();
    // Whatever wraps a driver's error, the step needs to know what kind it is.
    const failure =
      handle.repetition ?? failureBehind(error, [...transaction.nativeFailures, transaction.failure?.error]);
    throw failure ? standsFor(failure, error) : error;
  } finally {
    countOff?.();
    looseEnds?.stop();
  }
}

/** Has `tx` act as if a statement had come too late for it. For a second transaction that commits on its behalf. */
export function missStatement(tx: Transaction): void {
  if (tx instanceof GuardedTransaction) tx.late();
}

/** Does what `tx.insert` would with the items' rows, without making them. Returns false if it cannot, and has done nothing. */
export function insertItems(
  tx: Transaction,
  table: Table,
  items: readonly object[],
  layoutOf: () => ItemLayout | undefined,
): boolean {
  return tx instanceof GuardedTransaction && tx.insertItems(table, items, layoutOf);
}

/** Does what `tx.insert` would at once, and resolves to what RETURNING gives for `list`. */
export async function insertReturning(
  tx: Transaction,
  table: Table,
  columns: readonly Column[],
  values: readonly unknown[],
  list: Sql,
): Promise<Row[]> {
  const transaction = unguarded(tx);
  const { driver } = transaction;
  const clause = driver.compile(sql` returning ${list}`).text;
  transaction.onUserSql?.(`insert into ${table.name} (${columns.map(({ name }) => name).join()})`, { columns, values });
  const returned: Row[][] = [];
  for (const each of driver.insert(table, columns, values, clause)) {
    if (each.text.endsWith(clause)) returned.push(await transaction.run([each]));
    else transaction.queue([each]);
  }
  return returned.flat();
}

/** The transaction behind a step's handle, for the repository's own statements, which are not watched as a job's are. */
export function unguarded(tx: Transaction): DatabaseTransaction {
  if (tx instanceof GuardedTransaction) return tx.unguarded();
  throw new TransactionError(
    "A writer of remote files, or of an undoable job, needs the `tx` that its step gave, and not a copy.",
  );
}

const FORGOTTEN_AWAIT =
  "A statement was not awaited: the writer or tasklet returned before it had finished with tx. " +
  "Await each one, and use for…of or Promise.all in place of forEach(async …).";

const AFTER_COMMIT =
  "A statement came after its chunk or tasklet had already committed, and did not run. It was not awaited, or " +
  "it used a tx, statement or query builder that was kept from an earlier call. A restart will not run it either. " +
  "Mend the code and make up for what is missing, and then launch with --accept-late-statement " +
  "(acceptLateStatement from code or over HTTP).";

const LOST_CONTEXT =
  "A writer or tasklet waited for a write that went through a transactional pool outside its async context. That write has " +
  "committed by itself, and a restart would repeat it. Have the queue or batch that sent it keep each task's context, as " +
  "AsyncResource.bind(task) does. Send a write that is meant to commit by itself through the pool that is not wrapped.";

const BESIDE_SAVEPOINT =
  "tx was used beside a tx.savepoint() that was still open, whose rollback would undo that work too. " +
  "Await each savepoint before anything else uses tx: use for…of in place of Promise.all.";

const BESIDE_TRANSACTION =
  "tx was used beside a transaction that was still open on a transactional pool, whose rollback would undo that " +
  "work too. Await the transaction before anything else uses tx.";

const NESTED = "batchwright_nested";

interface Savepoint {
  hasFailed: boolean;
}

class GuardedTransaction implements Transaction, Call {
  readonly kind = "call";
  readonly dialect: DialectName;
  readonly #transaction: DatabaseTransaction;
  readonly #options: GuardOptions;
  nesting: Nesting | undefined;
  /** Why the call has to be made again, whatever it does with that error. */
  repetition: DatabaseError | undefined;
  #state: "open" | "returned" | "threw" = "open";
  #used = false;
  #pending = 0;
  /** How many of the user's own BEGINs are open. They run as savepoints. */
  #depth = 0;
  #misuse: TransactionError | undefined;
  #onMisuse: (() => void) | undefined;
  #connection: unknown;
  /**
   * The savepoint that the calling code runs in, and the innermost that is open. A rollback undoes all that was sent
   * since its savepoint, whoever sent it, so code that merely runs at the same time must be kept out.
   */
  #callers: AsyncLocalStorage<Savepoint> | undefined;
  #innermost: Savepoint | undefined;

  constructor(transaction: DatabaseTransaction, options: GuardOptions) {
    this.dialect = transaction.driver.dialect;
    this.#transaction = transaction;
    this.#options = options;
  }

  get driver(): Driver {
    return this.#transaction.driver;
  }

  get isOpen(): boolean {
    return this.#state === "open";
  }

  // The cast lets callers name the type of their rows.
  readonly sql = ((template, ...values) =>
    this.#track(() => {
      const statements = this.#compile(template, values);
      return this.#transaction.run(statements, statements[0]?.recovers);
    })) satisfies (...args: Parameters<SqlTag>) => Promise<Rows> as SqlTag;

  get connection(): unknown {
    return (this.#connection ??= this.#transaction.driver.guardedConnection(this));
  }

  insert(table: Table, columns: readonly Column[], values: readonly unknown[], onConflict?: Sql): void {
    this.#checkUse();
    const { driver } = this.#transaction;
    if (onConflict?.values.length) throw this.refuse("The conflict clause of tx.insert cannot bind values.");
    const clause = onConflict && driver.compile(sql` ${onConflict}`).text;
    const note = "isQueue" in table ? undefined : this.#transaction.onUserSql;
    note?.(`insert into ${table.name} (${columns.map(({ name }) => name).join()})${clause ?? ""}`, { columns, values });
    this.#transaction.queue(this.#latching(() => driver.insert(table, columns, values, clause)));
  }

  insertItems(table: Table, items: readonly object[], layoutOf: () => ItemLayout | undefined): boolean {
    this.#checkUse();
    const { driver, onUserSql } = this.#transaction;
    // Whoever watches the inserts needs their rows, and so does a sequence that must be moved past them.
    const layout = driver.insertItems && !onUserSql ? layoutOf() : undefined;
    if (!layout || layout.columns.some(({ sequence }) => sequence !== undefined)) return false;
    const statements = driver.insertItems?.(table, layout, items);
    if (statements) this.#transaction.queue(statements);
    return statements !== undefined;
  }

  unguarded(): DatabaseTransaction {
    this.#checkUse();
    return this.#transaction;
  }

  defer(deferred: Sql): void {
    this.#checkUse();
    this.#transaction.queue(this.#compile(["", ""], [deferred]));
  }

  savepoint<T>(work: () => Awaitable<T>): Promise<T> {
    const callers = (this.#callers ??= new AsyncLocalStorage());
    const savepoint: Savepoint = { hasFailed: false };
    const inside = async (): Promise<T> => {
      try {
        return await callers.run(savepoint, work);
      } catch (error) {
        savepoint.hasFailed = true;
        throw error;
      }
    };
    return this.#track(() => {
      const outer = this.#innermost;
      this.#innermost = savepoint;
      return this.#transaction.savepoint(inside).finally(() => (this.#innermost = outer));
    });
  }

  onRollback(undo: () => void): void {
    this.#transaction.onRollback(undo);
  }

  onCommit(action: () => Awaitable<void>): void {
    this.#transaction.onCommit(action);
  }

  vet(script: string): ReturnType<Guard["vet"]> {
    return this.#transaction.driver.parse(script).flatMap(({ text, control, altersSession, refusal }) => {
      if (refusal !== undefined) throw this.refuse(refusal);
      this.#transaction.noteUserSql(altersSession);
      this.#transaction.onUserSql?.(text);
      if (control === undefined || control === "rollback to") return { text, recovers: control !== undefined };
      if (control === "prepare" || (control !== "begin" && this.#depth === 0)) {
        throw this.refuse(
          `${control.toUpperCase()} is not allowed here: Batchwright commits the transaction together with the ` +
            "checkpoint. Return to commit, throw to roll back, or use tx.savepoint().",
        );
      }
      // On MySQL a savepoint replaces an earlier one of the same name.
      const name = `${NESTED}_${control === "begin" ? this.#depth++ : --this.#depth}`;
      if (control === "begin") return { text: `savepoint ${name}`, recovers: false };
      const release = { text: `release savepoint ${name}`, recovers: false };
      return control === "commit" ? release : [{ text: `rollback to savepoint ${name}`, recovers: true }, release];
    });
  }

  lend<T>(use: (native: unknown) => Promise<T>, recovers: boolean): Promise<T> {
    return this.#track(() => this.#transaction.lend(use, recovers));
  }

  lendNow<T>(use: (native: unknown) => T, recovers: boolean): T {
    this.#used = true;
    this.#checkUse();
    return this.#transaction.lendNow(use, recovers);
  }

  track<T>(start: () => Promise<T>): Promise<T> {
    return this.#track(() =>
      start().catch((error: unknown) => {
        if (this.isOpen) this.#transaction.fail(error);
        throw error;
      }),
    );
  }

  nest(control: "begin" | "commit" | "rollback", savepoint: string): Promise<unknown> {
    const transaction = this.#transaction;
    const release = `release savepoint ${savepoint}`;
    return this.#track((): Promise<unknown> => {
      if (control === "begin") return transaction.run([frequent(`savepoint ${savepoint}`)]);
      if (control === "rollback")
        return transaction.run([`rollback to savepoint ${savepoint}`, release].map(statement), true);
      if (transaction.failure || this.#pending > 0) return transaction.run([frequent(release)]);
      // All before it has succeeded, so it can travel with the next statement.
      transaction.queue([frequent(release)]);
      return Promise.resolve();
    });
  }

  requireIsolation(isolation: Isolation): void {
    const { isolation: current } = this.#transaction.options;
    if (current === isolation || current === "serializable") return;
    const asked = `A transaction asks for isolation level ${isolation}, which a savepoint cannot raise`;
    if (!this.#options.onIsolation)
      throw this.refuse(`${asked}. Only a step's own transaction can be given that level.`);
    this.#options.onIsolation(isolation);
    this.repetition ??= new DatabaseError("conflict", undefined, `${asked}, so the step goes on at that level.`);
    throw this.repetition;
  }

  /** Ends the handle's life. Returns whether it ran any statement. */
  revoke(how: "returned" | "threw"): boolean {
    if (this.#state !== "open") return this.#used;
    this.#state = how;
    // An AsyncLocalStorage in use slows every promise of the process down.
    this.#callers?.disable();
    if (how === "returned" && this.#pending > 0) this.refuse(FORGOTTEN_AWAIT);
    if (how === "returned" && (this.#depth > 0 || this.nesting?.hasOpenTransaction)) {
      this.refuse("A BEGIN was left without its COMMIT or ROLLBACK.");
    }
    this.nesting?.end();
    return this.#used;
  }

  misused(): Promise<void> {
    return new Promise((resolve) => (this.#onMisuse = resolve));
  }

  checkOutcome(): void {
    if (this.repetition) throw this.repetition;
    if (this.#misuse) throw this.#misuse;
    if (!this.#transaction.failure) return;
    const cause = this.#transaction.failure.error;
    throw new TransactionError(
      `A statement failed and its error was caught, so the chunk cannot commit: ${messageOf(cause)}. ` +
        "Let the error through, or run a statement that may fail inside tx.savepoint().",
      { cause },
    );
  }

  #compile(template: readonly string[], values: readonly unknown[]): (Statement & { readonly recovers: boolean })[] {
    const compiled = this.#latching(() => this.#transaction.driver.compile(sql(template, ...values)));
    const vetted = this.vet(compiled.text);
    if (vetted.length > 1 && compiled.values.length > 0) {
      throw this.refuse("tx.sql takes several statements at once only if they have no values.");
    }
    return vetted.map((each) => ({ ...each, values: compiled.values }));
  }

  /** A statement that could not even be built is as missing as one that failed. */
  #latching<T>(build: () => T): T {
    try {
      return build();
    } catch (error) {
      this.#transaction.fail(error);
      throw error;
    }
  }

  #track<T>(start: () => Promise<T>): Promise<T> {
    this.#used = true;
    const result = new Promise<T>((resolve, reject) => {
      if (this.#state !== "open") {
        const error = this.late();
        if (error !== this.#misuse) reject(error);
        return;
      }
      this.#checkUse();
      const running = start();
      this.#pending++;
      // A forgotten statement never settles: nobody would catch its error, and the step is failing with a clearer one.
      const finish = (settle: () => void): void => {
        this.#pending--;
        if (this.#state !== "returned") settle();
      };
      running.then(
        (value) => finish(() => resolve(value)),
        (error: unknown) => finish(() => reject(error)),
      );
    });
    // The transaction remembers the failure, so this hides nothing.
    result.catch(() => undefined);
    return result;
  }

  #checkUse(): void {
    if (this.#state !== "open") throw this.late();
    const callers = this.#callers?.getStore();
    if (callers?.hasFailed) throw new TransactionError("tx was used after its savepoint had failed.");
    if (this.#innermost && callers !== this.#innermost) throw this.refuse(BESIDE_SAVEPOINT);
    if (this.nesting?.isBeside) throw this.refuse(BESIDE_TRANSACTION);
  }

  /** The error for a statement that comes after the call. It keeps the transaction from committing, if there is time. */
  late(): TransactionError {
    if (this.#state === "threw") return new TransactionError("tx was used after its call had failed.");
    if (!this.#transaction.isCommitSent) return this.refuse(FORGOTTEN_AWAIT);
    const stray = new LateStatementError(AFTER_COMMIT);
    this.#options.onStray(stray);
    return stray;
  }

  refuse(message: string): TransactionError {
    this.#misuse ??= new TransactionError(message);
    this.#transaction.fail(this.#misuse);
    this.#onMisuse?.();
    return this.#misuse;
  }
}
