import type { DatabaseTransaction } from "../database/database-transaction.ts";
import type { Database } from "../database/database.ts";
import { guarded, missStatement } from "../database/guarded-transaction.ts";
import type { WriteScope } from "../domain/scope.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import { toWriter, writeShare, type ItemWriter, type OpenWriter, type WriteFunction } from "../item/item-writer.ts";
import { isReplayable } from "../item/replayable.ts";
import { checkKeys } from "../values/option-checks.ts";
import type { DatabaseOption } from "./database.ts";

/**
 * Lets a step write to a second database. `writer` gets a transaction of its own there, which commits just before the
 * chunk's. A crash between the two writes that chunk again, so make the writer safe to repeat, as an upsert is.
 */
export function atLeastOnce<Item>(
  writer: ItemWriter<Item> | WriteFunction<Item>,
  options: DatabaseOption = {},
): ItemWriter<Item> {
  checkKeys(options, ["database"], "atLeastOnce");
  const inner = toWriter(writer);
  if (typeof inner?.open !== "function") throw new JobDefinitionError("atLeastOnce() takes a writer or a function.");
  const named = (inner.databases ?? []).map((each) => each ?? options.database);
  const ref = options.database ?? named[0];
  if (named.some((each) => each?.source !== ref?.source)) {
    throw new JobDefinitionError("atLeastOnce() takes the writers of one database. Wrap those of each by themselves.");
  }
  return {
    kind: inner.kind,
    replayable: isReplayable(inner),
    idempotent: inner.idempotent === true,
    takesNull: async (scope) => inner.takesNull?.({ ...scope, target: await scope.connect(ref) }),
    async open(state, scope) {
      // `connect` shows user code only the reading side of a Database.
      const database = (await scope.connect(ref)) as Database;
      if (database === scope.target) return inner.open(state, scope);
      const view = { database, target: database, connect: async (other = ref) => scope.connect(other) };
      return new SecondTransaction(await inner.open(state, { ...scope, ...view }), view);
    },
    checkResume: async (state, scope) => inner.checkResume?.(state, { ...scope, target: await scope.connect(ref) }),
    publish: (state, scope) => inner.publish?.(state, scope),
  };
}

type View = Pick<WriteScope, "database" | "connect"> & { readonly target: Database };

class SecondTransaction<Item> implements OpenWriter<Item> {
  readonly #writer: OpenWriter<Item>;
  readonly #view: View;
  #tx: DatabaseTransaction | undefined;
  /** The writes of this chunk that have not been rolled back. */
  readonly #kept: (readonly Item[])[] = [];
  /** Whether the transaction also holds writes that the chunk has rolled back. */
  #isStale = false;

  constructor(writer: OpenWriter<Item>, view: View) {
    this.#writer = writer;
    this.#view = view;
  }

  readonly write = async (items: readonly Item[], scope: WriteScope): Promise<void> => {
    const { length } = this.#kept;
    scope.tx.onRollback(() => {
      this.#kept.length = Math.min(length, this.#kept.length);
      this.#isStale = true;
    });
    await this.#call(await this.#current(scope), scope, (own) => writeShare(this.#writer, items, own));
    this.#kept.push(items);
  };

  flush(scope: WriteScope): Promise<unknown> {
    return this.#commit(scope, (own) => (this.#writer.flush ? this.#writer.flush(own) : this.#writer.state?.()));
  }

  finish(scope: WriteScope): Promise<unknown> {
    return this.#commit(scope, (own) => this.#writer.finish?.(own));
  }

  async close(): Promise<void> {
    await this.#tx?.abandon();
    await this.#writer.close?.();
  }

  async #commit(scope: WriteScope, last: (scope: WriteScope) => unknown): Promise<unknown> {
    const tx = await this.#current(scope);
    const state = await this.#call(tx, scope, last);
    if (tx.isUsed) await tx.commit();
    for (const action of tx.afterCommit) await action();
    this.#tx = undefined;
    this.#kept.length = 0;
    return state;
  }

  /** The transaction. If the chunk has rolled any write back, it is begun anew and the others are repeated. */
  async #current(scope: WriteScope): Promise<DatabaseTransaction> {
    if (this.#tx && !this.#isStale) return this.#tx;
    await this.#tx?.rollback();
    const tx = (this.#tx = this.#view.target.begin({}));
    for (const items of this.#kept) await this.#call(tx, scope, (own) => writeShare(this.#writer, items, own));
    this.#isStale = false;
    return tx;
  }

  async #call(tx: DatabaseTransaction, scope: WriteScope, work: (scope: WriteScope) => unknown): Promise<unknown> {
    const onStray = (): void => missStatement(scope.tx);
    const result = await guarded(tx, { watch: false, onStray }, (own) => work({ ...scope, ...this.#view, tx: own }));
    await tx.settle();
    return result;
  }
}
