import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { dialectOf } from "../../database/dialect.ts";
import type { SentStatements } from "../../database/sent-statements.ts";
import type { StepIdentity, StepScope } from "../../domain/scope.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { DatabaseError } from "../../errors/errors.ts";
import type { MessageStore } from "../messages.ts";
import { checkpointKey } from "./checkpoint.ts";

/** Rows that a step reads from the database which it writes to. */
export interface WatchedRows {
  /** The same on each restart, and for all partitions that share the snapshot. */
  readonly name: string;
  readonly isShared: boolean;
  /** Whether what was sent in `tx` may put a row in the reader's way, by adding it or by changing its key. */
  mayBeChangedBy(sent: SentStatements, tx: DatabaseTransaction): Promise<boolean>;
  /** The keys of the rows as they are committed now, some at a time. */
  keys(): AsyncIterable<readonly string[]>;
}

const KEY_SNAPSHOTS = Symbol.for("batchwright.keySnapshots");

/** Undefined outside a step's reader. */
export function keySnapshotsOf(scope: StepScope): KeySnapshots | undefined {
  return KEY_SNAPSHOTS in scope ? (scope[KEY_SNAPSHOTS] as KeySnapshots) : undefined;
}

/**
 * Keeps a step from reading what it has written. The first transaction that may put a row in a reader's way also stores
 * the keys that the reader's rows had before it, and from then on the reader passes over all others. A step that writes
 * nothing of the kind stores nothing.
 */
export class KeySnapshots {
  readonly #store: MessageStore;
  readonly #step: StepIdentity;
  readonly #visit: number;
  readonly #snapshots = new Map<string, KeySnapshot>();

  constructor(store: MessageStore, step: StepIdentity, visit: number) {
    this.#store = store;
    this.#step = step;
    this.#visit = visit;
  }

  /** The part of a scope from which {@link keySnapshotsOf} gets it back. */
  get scope(): object {
    return { [KEY_SNAPSHOTS]: this };
  }

  /** Rows that are watched again under the same name keep their snapshot. */
  watch(rows: WatchedRows): KeySnapshot {
    const { key, parentKey = key } = this.#step;
    const id = checkpointKey(rows.isShared ? parentKey : key, this.#visit, rows.name);
    const snapshot = this.#snapshots.get(id) ?? new KeySnapshot(this.#store, this.#step, id, rows);
    snapshot.rows = rows;
    this.#snapshots.set(id, snapshot);
    return snapshot;
  }

  get isWatching(): boolean {
    return this.#snapshots.size > 0;
  }

  /** Stores in `tx` the snapshots that must be there when it has committed. All earlier transactions must have. */
  async beforeCommit(tx: DatabaseTransaction, sent: SentStatements): Promise<void> {
    for (const snapshot of this.#snapshots.values()) await snapshot.takeIfDue(tx, sent);
  }

  /** For when all has committed. */
  async release(): Promise<void> {
    for (const snapshot of this.#snapshots.values()) await snapshot.release();
  }
}

/** The ROW_KEY of the row which says that a snapshot is there, and the start of one for each partition that is done with it. */
const [TAKEN, DONE] = ["taken", "over "];

const KEYS_PER_STATEMENT = 1000;

export class KeySnapshot {
  rows: WatchedRows;
  readonly #store: MessageStore;
  readonly #step: StepIdentity;
  readonly #id: string;
  readonly #from: Sql;
  #isTaken: boolean | undefined;
  #isDue = false;

  constructor(store: MessageStore, step: StepIdentity, id: string, rows: WatchedRows) {
    this.rows = rows;
    this.#store = store;
    this.#step = step;
    this.#id = id;
    this.#from = sql`from ${store.tables.keySnapshot} where snapshot_key = ${id}`;
    if (step.epoch === 1) this.#isTaken = false;
  }

  /** If it is false, nothing that was read before the call can have been written by the step. */
  async isTaken(): Promise<boolean> {
    if (this.#isTaken || (this.#isTaken === false && !this.#isDue && !this.rows.isShared)) return this.#isTaken;
    const found = await this.#store.database.query(sql`select 1 ${this.#from} and row_key = ${TAKEN}`);
    return (this.#isTaken ||= found.length > 0);
  }

  /** Whether each of `keys` is in it. */
  async holds(keys: readonly string[]): Promise<boolean[]> {
    const digests = keys.map((key) => checkpointKey(key));
    const found = new Set<unknown>();
    for (const some of inStatements(digests)) {
      const query = sql`select row_key as digest ${this.#from} and row_key in (${sql.join(some)})`;
      for (const { digest } of await this.#store.database.query(query)) found.add(digest);
    }
    return digests.map((digest) => found.has(digest));
  }

  async takeIfDue(tx: DatabaseTransaction, sent: SentStatements): Promise<void> {
    if (this.#isTaken || !(await this.rows.mayBeChangedBy(sent, tx))) return;
    if (tx.driver !== this.#store.database.driver) return this.#takeBefore(tx);
    this.#isDue = true;
    tx.onCommit(() => void (this.#isTaken = true));
    await this.#take(tx);
  }

  /** In a sandbox the keys cannot be read past an open transaction. So that is rolled back, and repeated afterwards. */
  async #takeBefore(tx: DatabaseTransaction): Promise<never> {
    await tx.rollback();
    await this.#store.database.transaction((own) => this.#take(own));
    this.#isTaken = true;
    throw new DatabaseError(
      "conflict",
      undefined,
      "The step writes to what it reads, so the dry run has first noted which rows were there.",
    );
  }

  async #take(tx: DatabaseTransaction): Promise<void> {
    // A partition that comes second waits here, so none of its rows can commit while the first reads the keys.
    if ((await tx.query(this.#insert([TAKEN]))).rowCount === 0) return;
    for await (const keys of this.rows.keys()) {
      for (const some of inStatements(keys.map((key) => checkpointKey(key)))) tx.defer(this.#insert(some));
      await tx.settle();
    }
  }

  async release(): Promise<void> {
    if (!(await this.isTaken())) return;
    const { database } = this.#store;
    const { partition } = this.#step;
    if (this.rows.isShared && partition) {
      await database.execute(this.#insert([DONE + partition.number]));
      const [done] = await database.query(sql`select count(*) as count ${this.#from} and row_key like ${`${DONE}%`}`);
      if (Number(done?.count) < partition.count) return;
    }
    await database.execute(sql`delete ${this.#from}`);
  }

  #insert(rowKeys: readonly string[]): Sql {
    const { database, tables } = this.#store;
    const rows = rowKeys.map((rowKey) => sql`(${this.#id}, ${rowKey}, ${this.#step.instanceId})`);
    return dialectOf(database).insertIgnore(
      sql`into ${tables.keySnapshot} (snapshot_key, row_key, job_instance_id) values ${sql.join(rows)}`,
    );
  }
}

function* inStatements(keys: readonly string[]): Generator<readonly string[]> {
  for (let at = 0; at < keys.length; at += KEYS_PER_STATEMENT) yield keys.slice(at, at + KEYS_PER_STATEMENT);
}
