import { appendFileSync, existsSync, readFileSync, rmSync } from "node:fs";
import { dialectOf } from "../../database/dialect.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Ownership } from "../launches/ownership.ts";
import type { Checkpoint } from "./checkpoint.ts";

/** Uncommitted records whose idempotency keys are made from their places, which are counted from 0 over the step. */
export interface IssuedRange {
  readonly first: number;
  /** The place after the last one that may have had a key. */
  readonly end: number;
  /** False if it is stored only in case the step asks for keys. */
  readonly isCertain: boolean;
  /** Of the records from `first` on. They may go beyond `end`. */
  readonly fingerprints: readonly string[];
}

/**
 * The ranges of one visit to a step. They are written outside the chunk's transaction, because they must outlast its
 * rollback, and under the claim's epoch, so that a displaced owner cannot change its successor's.
 */
export class IssuedKeys {
  readonly #ownership: Ownership;
  readonly #checkpoint: Pick<Checkpoint, "key" | "epoch">;
  readonly #table: Sql;
  readonly #ofStep: Sql;
  /** A file beside an embedded database. */
  readonly #journal: string | undefined;

  constructor(ownership: Ownership, { key, epoch }: Checkpoint) {
    this.#ownership = ownership;
    this.#checkpoint = { key, epoch };
    this.#table = ownership.store.tables.issuedKeys;
    this.#ofStep = sql`checkpoint_key = ${key}`;
    const { file } = ownership.store.database.driver;
    this.#journal = file && `${file}-keys-${key}`;
  }

  /** What earlier claims have left, oldest first, and whether release 0.1.0 began the step. */
  async earlier(): Promise<{ ranges: IssuedRange[]; isLegacy: boolean }> {
    if (this.#checkpoint.epoch === 1) return { ranges: [], isLegacy: false };
    await this.replayJournal();
    const { database, tables } = this.#ownership.store;
    const [step] = await database.query(sql`
      select key_version as version from ${tables.checkpoint} where ${this.#ofStep}`);
    const rows = await database.query(sql`
      select first_record as "first", end_record as "end", is_certain as certain, fingerprints as fingerprints
      from ${this.#table} where ${this.#ofStep} and end_record > first_record order by epoch, first_record`);
    const ranges = rows.map(({ first, end, certain, fingerprints }) => ({
      first: Number(first),
      end: Number(end),
      isCertain: Number(certain) === 1,
      fingerprints: String(fingerprints).split(" "),
    }));
    return { ranges, isLegacy: Number(step?.version) === 1 };
  }

  /** Stores `range`, and drops those that lie wholly before `committed`. */
  async add(range: IssuedRange, committed: number): Promise<void> {
    await this.#ownership.store.database.transaction((tx) => {
      tx.defer(sql`delete from ${this.#table} where ${this.#ofStep} and end_record <= ${committed}`);
      tx.defer(this.#insert(this.#checkpoint.epoch, range));
    });
  }

  /** Stores `range` in a file, for while the step's own transaction has locked the whole database. */
  journal(range: IssuedRange): void {
    if (!this.#journal) return;
    appendFileSync(this.#journal, `${JSON.stringify([this.#checkpoint.epoch, range])}\n`, { flush: true });
  }

  /** Moves what is in that file into the table. */
  async replayJournal(): Promise<void> {
    if (!this.#journal || !existsSync(this.#journal)) return;
    // A line without its end was cut short by a kill, before any of its keys was issued.
    const lines = readFileSync(this.#journal, "utf8").split("\n").slice(0, -1);
    await this.#ownership.store.database.transaction(async (tx) => {
      for (const line of lines) await tx.query(this.#insert(...(JSON.parse(line) as [number, IssuedRange])));
    });
    rmSync(this.#journal, { force: true });
  }

  /** Records that this claim has issued no key from place `end` on. */
  async limitTo(end: number): Promise<void> {
    const isOwn = sql`${this.#ofStep} and epoch = ${this.#checkpoint.epoch}`;
    await this.#ownership.store.database.execute(
      sql`update ${this.#table} set end_record = ${end} where ${isOwn} and end_record > ${end}`,
    );
  }

  async clear(): Promise<void> {
    if (this.#journal) rmSync(this.#journal, { force: true });
    await this.#ownership.store.database.execute(sql`delete from ${this.#table} where ${this.#ofStep}`);
  }

  #insert(epoch: number, { first, end, isCertain, fingerprints }: IssuedRange): Sql {
    const { store, instanceId } = this.#ownership;
    const values = [this.#checkpoint.key, epoch, first, end, Number(isCertain), instanceId, fingerprints.join(" ")];
    const replace = dialectOf(store.database).onConflict(
      [sql`checkpoint_key`, sql`epoch`, sql`first_record`],
      [sql`is_certain`, sql`fingerprints`],
    );
    return sql`
      insert into ${this.#table}
        (checkpoint_key, epoch, first_record, end_record, is_certain, job_instance_id, fingerprints)
      values (${sql.join(values)}) ${replace}`;
  }
}
