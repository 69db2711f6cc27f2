import { hash, randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Database } from "../database/database.ts";
import { dialectOf, type Dialect } from "../database/dialect.ts";
import { RowMeter } from "../database/rows.ts";
import type { StepIdentity, StepScope } from "../domain/scope.ts";
import { sql, type Rows, type Sql } from "../domain/sql.ts";
import type { Column, Table, Transaction } from "../domain/transaction.ts";
import { DatabaseError, JobDefinitionError } from "../errors/errors.ts";
import type { Batch } from "../item/item-reader.ts";
import { settled } from "../runtime/awaitable.ts";
import { milliseconds, type Duration } from "../values/duration.ts";
import { checkKeys, checkText } from "../values/option-checks.ts";
import { findColumn } from "./columns.ts";
import { matching } from "./matching.ts";
import { keyParts, type Key } from "./reading/key-order.ts";
import type { RowFilter } from "./reading/keyed-reading.ts";
import { tableSource, type KeyedSource } from "./reading/keyed-source.ts";
import { keyedBatch, sizeAfter } from "./reading/page-reader.ts";
import { TABLE_OPTIONS, type TableReaderOptions } from "./table-reader.ts";

export interface ClaimOptions extends Omit<TableReaderOptions, "pageSize" | "since"> {
  /** The text column that names a row's holder, in up to 36 characters. Default `"locked_by"`. */
  readonly lockedBy?: string;
  /** The time column that says when the holder was last seen. Default `"locked_at"`. */
  readonly lockedAt?: string;
  /** How long after that a claim lapses. A step renews its own for as long as it lives. Default `"5m"`. */
  readonly timeout?: Duration;
}

/** Checks what can be checked when the job is defined. `more` are the reader's own options. */
export function checkClaimOptions(reader: string, options: ClaimOptions, more: readonly string[] = []): void {
  checkKeys(options, [...TABLE_OPTIONS, "lockedBy", "lockedAt", "timeout", ...more], reader);
  for (const name of ["lockedBy", "lockedAt"] as const) checkText(options[name] ?? name, `\`${name}\``);
  timeoutOf(options);
}

/** Rows that are held under one name, until the chunk that they are in commits. */
interface Claim {
  readonly holder: string;
  readonly keys: readonly Key[];
  /** The key of the last row that was claimed, or passed over as the step's own. */
  readonly last: Key | undefined;
  /** Whether there was any row to look at, free or not. */
  readonly hasFound: boolean;
}

/** What else is set in a row when it is claimed, and when it is given back unhandled. */
interface Marks {
  readonly taken: readonly Sql[];
  readonly returned: readonly Sql[];
}

interface Claimable {
  readonly database: Database;
  readonly table: Table;
  readonly lock: LockColumns;
  readonly source: KeyedSource;
}

const MAX_PAUSE_MS = 1000;

/**
 * The table to claim from. Its items lack the columns that the claims are kept in, and those named in `reserved`,
 * because a writer that put back their old values would have the row handled again.
 */
export async function claimable(
  name: string,
  options: ClaimOptions,
  scope: StepScope,
  reserved: readonly string[] = [],
): Promise<Claimable> {
  const database = await scope.connect(options.database);
  if (!(database instanceof Database) || database !== scope.target) {
    throw new JobDefinitionError(
      `Claims on ${name} end in the chunk's transaction, so the step must write to the same database. ` +
        "Name it in the step's options: step(name, { database }).",
    );
  }
  const table = await database.table(name);
  const lock = new LockColumns(dialectOf(database), table, options, scope.step);
  const ours = [...lock.columns, ...reserved.map((column) => findColumn(table, column))];
  const { columns = table.columns.filter((column) => !ours.includes(column)).map((column) => column.name) } = options;
  const clash = Object.values(columns).find((column) => ours.includes(findColumn(table, column)));
  if (clash) throw new JobDefinitionError(`The reader of ${name} looks after "${clash}". Leave it out of \`columns\`.`);
  const source = await tableSource(database, name, options.key && keyParts(options.key, name), { ...options, columns });
  if (!source.isUnique)
    throw new JobDefinitionError(`Rows of ${name} can be claimed only if it has a primary key or a unique key.`);
  return { database, table, lock, source };
}

/** The claims of one reader. Each is committed when it is taken, and renewed until it ends or the reader is closed. */
export class Claims {
  readonly #from: Claimable;
  readonly #marks: Marks;
  readonly #withoutOwn: RowFilter;
  readonly #held = new Set<Claim>();
  readonly #closing = new AbortController();
  #taking: Promise<unknown> | undefined;
  /** How many rows are expected to fit a batch. */
  #fitting = Infinity;

  constructor(from: Claimable, withoutOwn: RowFilter, marks: Marks) {
    this.#withoutOwn = withoutOwn;
    this.#from = from;
    this.#marks = marks;
    void settled(this.#keepRenewing());
  }

  /**
   * True of a row that this reader has claimed and not yet committed. Any other row under the step's name is free: it
   * was left by an earlier run, or by an attempt to claim it whose reply was lost.
   */
  get isOurs(): Sql {
    return this.#from.lock.heldByOneOf([...this.#held].map(({ holder }) => holder));
  }

  /** Claims the next free rows that pass `condition`, as far as they fit a batch. `atHeld` is what to do at any other. */
  take<Item>(limit: number, condition: Sql, atHeld: "skip" | "stop"): Promise<[Claim, Batch<Item>]> {
    const { database, lock, source } = this.#from;
    const { forUpdate, skipLocked } = dialectOf(database);
    const taking = database.transaction(async (tx): Promise<[Claim, Batch<Item>]> => {
      this.#closing.signal.throwIfAborted();
      const isFree = sql`not (${this.isOurs} or ${lock.isHeldElsewhere})`;
      const [flag, filter, locking] =
        atHeld === "skip"
          ? [sql``, sql`${condition} and ${isFree}`, sql`${forUpdate} ${skipLocked}`]
          : [sql`, case when ${isFree} then 1 else 0 end as batchwright_free`, condition, forUpdate];
      const [size, meter] = [Math.min(limit, this.#fitting), new RowMeter()];
      const query = tx.driver.compile(sql`
        select ${source.columns}${flag} from ${source.from} and ${filter}
        order by ${source.order.forwards} limit ${sql.raw(String(size))} ${locking}`);
      const found = await tx.run([{ ...query, meter }]);
      this.#fitting = sizeAfter({ rows: found, meter }, size);
      const held = atHeld === "skip" ? -1 : found.findIndex((row) => row.batchwright_free !== 1);
      const free = held < 0 ? found : found.slice(0, held);
      const rows = await this.#withoutOwn(free);
      const [last] = free.slice(-1).map((row) => source.order.keyOf(row));
      const [holder, keys] = [lock.newHolder(), rows.map((row) => source.order.keyOf(row))];
      const changes = sql.join([lock.heldBy(holder), lock.renew, ...this.#marks.taken]);
      for (const statement of this.#updates(keys, changes)) tx.defer(statement);
      return [{ holder, keys, last, hasFound: found.length > 0 }, keyedBatch(source, rows, meter.rowBytes)];
    });
    this.#taking = settled(taking.then(([claim]) => claim.keys.length > 0 && this.#held.add(claim)));
    return taking;
  }

  /** Ends a claim in its chunk's transaction, or throws if any of its rows has passed to somebody else. */
  async end(tx: Transaction, claim: Claim, marks: readonly Sql[] = []): Promise<void> {
    const count = await this.#changeHeld((query) => tx.sql`${query}`, claim, [this.#from.lock.release, ...marks]);
    if (count === claim.keys.length) return tx.onCommit(() => void this.#held.delete(claim));
    const message = `The claim on ${claim.keys.length - count} rows of ${this.#from.table.name} has lapsed, so their chunk is read again.`;
    throw new DatabaseError("conflict", undefined, message);
  }

  /** Queues a change to rows whose claim `tx` has ended. */
  mark(tx: Transaction, keys: readonly Key[], change: Sql): void {
    for (const statement of this.#updates(keys, change)) tx.defer(statement);
  }

  /** Waits before another look at rows that others hold, longer each time. */
  async pause(attempt: number): Promise<void> {
    await sleep(Math.min(10 * 2 ** attempt, MAX_PAUSE_MS), undefined, { signal: this.#closing.signal });
  }

  /** Gives back the rows that were not handled. If that fails, their claims lapse. */
  async close(): Promise<void> {
    this.#closing.abort();
    await this.#taking;
    await this.#changeAllHeld([this.#from.lock.release, ...this.#marks.returned]);
  }

  async #keepRenewing(): Promise<void> {
    for (;;) {
      await sleep(Math.min(this.#from.lock.timeout / 4, 60_000), undefined, {
        signal: this.#closing.signal,
        ref: false,
      });
      await this.#changeAllHeld([this.#from.lock.renew]);
    }
  }

  /** The newest first, because the oldest may be locked by its chunk's transaction. */
  async #changeAllHeld(changes: readonly Sql[]): Promise<void> {
    for (const claim of [...this.#held].reverse()) {
      await settled(
        this.#from.database.transactionOnce((tx) => this.#changeHeld((query) => tx.query(query), claim, changes), {}),
      );
    }
  }

  async #changeHeld(run: (query: Sql) => Promise<Rows>, claim: Claim, changes: readonly Sql[]): Promise<number> {
    let count = 0;
    for (const update of this.#updates(claim.keys, sql.join(changes))) {
      count += (await run(sql`${update} and ${this.#from.lock.heldBy(claim.holder)}`)).rowCount;
    }
    return count;
  }

  #updates(keys: readonly Key[], changes: Sql): Sql[] {
    const { database, table, source } = this.#from;
    const key = source.order.parts.map(({ name }) => findColumn(table, name));
    const conditions = keys.length > 0 ? matching(dialectOf(database), key, keys) : [];
    return conditions.map((isOne) => sql`update ${sql.raw(table.name)} set ${changes} where ${isOne}`);
  }
}

function timeoutOf({ timeout = "5m" }: ClaimOptions): number {
  const duration = milliseconds(timeout, "timeout");
  if (duration > 0) return duration;
  throw new JobDefinitionError("The timeout of a claim must be more than zero.");
}

/**
 * The two columns that hold a claim, as SQL. A holder's name is 16 characters for its step, a dash, and a random end.
 * In a partition, 8 characters for the partitioned step and 3 for the execution come before that end.
 */
class LockColumns {
  readonly columns: readonly Column[];
  readonly timeout: number;
  /** True of a row that somebody other than this step holds, who may be alive. */
  readonly isHeldElsewhere: Sql;
  /** True of a row that another partition of this step holds, in this execution. */
  readonly isHeldBySibling: Sql;
  readonly renew: Sql;
  readonly release: Sql;
  readonly #by: Sql;
  readonly #prefix: string;

  constructor(dialect: Dialect, table: Table, options: ClaimOptions, { key, parentKey, executionId }: StepIdentity) {
    const by = findColumn(table, options.lockedBy ?? "locked_by");
    const at = findColumn(table, options.lockedAt ?? "locked_at");
    this.#by = sql.id(by.name);
    const step = hash("sha256", key, "hex").slice(0, 16);
    const parent = parentKey && hash("sha256", parentKey, "hex").slice(0, 8);
    const execution = executionId.toString(36).padStart(3, "0").slice(-3);
    this.#prefix = parent ? `${step}-${parent}${execution}` : `${step}-`;
    this.columns = [by, at];
    this.timeout = timeoutOf(options);
    const isRecent = sql`${sql.id(at.name)} is not null and ${dialect.timeIn(at, 0)} >= ${dialect.clock(at, this.timeout)}`;
    const isOthers = sql`${this.#by} is not null and substr(${this.#by}, 1, 16) <> ${step}`;
    const hasSameParent = parent ? sql`(substr(${this.#by}, 18, 8) = ${parent})` : sql`(1 = 0)`;
    const isOfThisExecution = sql`substr(${this.#by}, 26, 3) = ${execution}`;
    // A partition of an earlier execution can commit nothing more, and may not run again until this one has ended.
    this.isHeldElsewhere = sql`(${isOthers} and ${isRecent} and (not ${hasSameParent} or ${isOfThisExecution}))`;
    this.isHeldBySibling = sql`(${isOthers} and ${hasSameParent} and ${isOfThisExecution})`;
    this.renew = sql`${sql.id(at.name)} = ${dialect.clock(at, 0)}`;
    this.release = sql`${this.#by} = null, ${sql.id(at.name)} = null`;
  }

  newHolder(): string {
    return (this.#prefix + randomBytes(9).toString("hex")).slice(0, 36);
  }

  heldByOneOf(holders: readonly string[]): Sql {
    return holders.length > 0 ? sql`(${this.#by} is not null and ${this.#by} in (${sql.join(holders)}))` : sql`(1 = 0)`;
  }

  /** As a condition or as an assignment. */
  heldBy(holder: string): Sql {
    return sql`${this.#by} = ${holder}`;
  }
}
