import type { DatabaseTransaction } from "../database/database-transaction.ts";
import type { Database } from "../database/database.ts";
import { guarded } from "../database/guarded-transaction.ts";
import { isPromiseLike, settled, type Awaitable } from "../runtime/awaitable.ts";
import { decodeContext, EMPTY_CONTEXT, WorkingContext } from "../domain/execution-context.ts";
import type { JobParameters } from "../domain/job-parameters.ts";
import type { WriteScope } from "../domain/scope.ts";
import { stagedOutputsScope } from "../domain/staged-outputs.ts";
import type { ItemWriter, OpenWriter } from "../item/item-writer.ts";
import type { Stores } from "../stores/file-store.ts";
import { storesScope } from "../stores/store-of.ts";
import { Snapshot } from "../values/snapshot.ts";
import { memoryOutputs } from "./memory-outputs.ts";
import { storable } from "./suite.ts";
import { stored, testScope, type TestScope } from "./test-scope.ts";

interface VisitOptions {
  readonly params?: JobParameters | undefined;
  readonly stores?: Stores | undefined;
}

/** One visit to a step, with its checkpoint in memory. Each execution of it stands for a process. */
export class WriterVisit<Item> {
  readonly database: Database;
  checkpoint = { state: undefined as unknown, context: EMPTY_CONTEXT, jobContext: EMPTY_CONTEXT };
  readonly #writerOf: () => ItemWriter<Item>;
  readonly #options: VisitOptions;
  readonly #outputs = memoryOutputs(() => this.#epoch);
  readonly #executions: WriterExecution<Item>[] = [];
  #epoch = 0;

  constructor(writerOf: () => ItemWriter<Item>, database: Database, options: VisitOptions) {
    this.#writerOf = writerOf;
    this.database = database;
    this.#options = options;
  }

  /** Opens a new writer at the checkpoint. The one before is told nothing, as if its process had been killed. */
  async start(): Promise<WriterExecution<Item>> {
    const [writer, scope] = [this.#writerOf(), this.#claim()];
    const execution = new WriterExecution(this, writer, await writer.open(stored(this.checkpoint.state), scope), scope);
    this.#executions.push(execution);
    return execution;
  }

  /** Has a new writer publish what is sealed, without opening it. */
  async publish(): Promise<void> {
    await this.#writerOf().publish?.(stored(this.checkpoint.state), this.#claim());
  }

  /** Frees what the killed executions hold. */
  async close(): Promise<void> {
    for (const execution of this.#executions) await settled(execution.close());
  }

  #claim(): TestScope {
    const context = new WorkingContext(decodeContext(this.checkpoint.context));
    const jobContext = new WorkingContext(decodeContext(this.checkpoint.jobContext));
    const { params, stores } = this.#options;
    const scope = testScope({ database: this.database, params, epoch: ++this.#epoch, context, jobContext });
    return { ...scope, ...storesScope(stores), ...stagedOutputsScope(this.#outputs) };
  }
}

/** Makes the calls that a step makes to its writer, in real transactions, and can stop between any two. */
export class WriterExecution<Item> {
  readonly #visit: WriterVisit<Item>;
  readonly #writer: ItemWriter<Item>;
  readonly #open: OpenWriter<Item>;
  readonly #scope: TestScope;
  #isClosed = false;

  constructor(visit: WriterVisit<Item>, writer: ItemWriter<Item>, open: OpenWriter<Item>, scope: TestScope) {
    this.#visit = visit;
    this.#writer = writer;
    this.#open = open;
    this.#scope = scope;
  }

  /** A whole chunk. One with no items, as when all are filtered, is flushed and not written. */
  async commit(items: readonly Item[], { afterCommit = true } = {}): Promise<void> {
    await this.#transact(async (tx) => {
      await this.#write(tx, items);
      await this.#commit(tx, await this.#flush(tx), afterCommit);
    });
  }

  /** A chunk that fails before its flush, and will be tried again. */
  async rollBack(items: readonly Item[]): Promise<void> {
    await this.#transact((tx) => this.#write(tx, items));
  }

  /** A chunk that is written item by item, each after the rest was written and rolled back to a savepoint. */
  async commitUnderSavepoints(items: readonly Item[]): Promise<void> {
    const refusal = new Error("The items are refused.");
    await this.#transact(async (tx) => {
      for (const [index, item] of items.entries()) {
        await tx
          .savepoint(() => this.#write(tx, items.slice(index).reverse()).then(() => Promise.reject(refusal)))
          .catch((error: unknown) => (error === refusal ? undefined : Promise.reject(error)));
        await tx.savepoint(() => this.#write(tx, [item]));
      }
      await this.#commit(tx, await this.#flush(tx));
    });
  }

  /** A chunk that is flushed, and whose commit never comes. */
  async flushWithoutCommit(items: readonly Item[]): Promise<void> {
    await this.#transact((tx) => this.#write(tx, items).then(() => this.#flush(tx)), { isKilled: true });
  }

  /** Commits `items`. If the writer is `pipelined`, `next` is written and flushed meanwhile, and never committed. */
  async overlap(items: readonly Item[], next: readonly Item[]): Promise<void> {
    if (!this.#open.pipelined) return this.commit(items);
    await this.#transact(async (tx) => {
      await this.#write(tx, items);
      const flushing = this.#flush(tx);
      const ahead = async (later: DatabaseTransaction): Promise<unknown> => {
        await this.#write(later, next);
        return this.#flush(later);
      };
      const [state] = await Promise.all([flushing, this.#transact(ahead, { isKilled: true })]);
      await this.#commit(tx, state);
    });
  }

  /** The output is completed, and the commit that seals it never comes. */
  async finishWithoutCommit(): Promise<void> {
    await this.#transact((tx) => this.#call(tx, (scope) => this.#open.finish?.(scope)), { isKilled: true });
  }

  async seal(): Promise<void> {
    await this.#transact(async (tx) => {
      const state = await this.#call(tx, (scope) => this.#open.finish?.(scope));
      await tx.settle();
      await this.close();
      await this.#commit(tx, storable(state, "state"));
    });
  }

  /** All that a step does from here to its end. */
  async complete(...chunks: (readonly Item[])[]): Promise<void> {
    for (const items of chunks) if (items.length > 0) await this.commit(items);
    await this.seal();
    await this.#writer.publish?.(stored(this.#visit.checkpoint.state), this.#scope);
  }

  async close(): Promise<void> {
    if (this.#isClosed) return;
    this.#isClosed = true;
    await this.#open.close?.();
  }

  /** Rolls back unless `work` commits. A process that is killed is not told of that. */
  async #transact(work: (tx: DatabaseTransaction) => Promise<unknown>, { isKilled = false } = {}): Promise<void> {
    const tx = this.#visit.database.begin({});
    try {
      await work(tx);
    } finally {
      if (isKilled) tx.forgetUndo();
      await tx.rollback();
      for (const name of ["context", "jobContext"] as const) {
        const { entries } = this.#scope[name];
        entries.clear();
        for (const [key, value] of decodeContext(this.#visit.checkpoint[name])) entries.set(key, value);
      }
    }
  }

  #call<T>(tx: DatabaseTransaction, work: (scope: WriteScope) => Awaitable<T>): Promise<T> {
    return guarded(tx, { watch: false, onStray() {} }, (handle) => work({ ...this.#scope, tx: handle }));
  }

  async #write(tx: DatabaseTransaction, items: readonly Item[]): Promise<void> {
    if (items.length === 0) return;
    const { context, jobContext } = this.#scope;
    const snapshot = new Snapshot(this).take([context.entries, jobContext.entries]).release();
    tx.onRollback(() => snapshot.restore());
    await this.#call(tx, (scope) => {
      const result = this.#open.write(items, scope);
      if (this.#open.pipelined && isPromiseLike(result)) throw new Error("a `pipelined` write must be synchronous.");
      return result;
    });
  }

  async #flush(tx: DatabaseTransaction): Promise<unknown> {
    return storable(
      await this.#call(tx, (scope) => (this.#open.flush ? this.#open.flush(scope) : this.#open.state?.())),
      "state",
    );
  }

  async #commit(tx: DatabaseTransaction, state: unknown, afterCommit = true): Promise<void> {
    await tx.commit();
    const { context, jobContext } = this.#scope;
    state ??= this.#visit.checkpoint.state;
    this.#visit.checkpoint = { state, context: context.encode(), jobContext: jobContext.encode() };
    for (const action of afterCommit ? tx.afterCommit : []) await action();
  }
}
