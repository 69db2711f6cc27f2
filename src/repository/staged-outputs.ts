import { setImmediate } from "node:timers/promises";
import type { DatabaseTransaction } from "../database/database-transaction.ts";
import { dialectOf } from "../database/dialect.ts";
import { unguarded } from "../database/guarded-transaction.ts";
import { toBuffer } from "../database/values.ts";
import { sql, type Sql } from "../domain/sql.ts";
import type { OutputSegment, SegmentSource, StagedOutputs } from "../domain/staged-outputs.ts";
import type { Transaction } from "../domain/transaction.ts";
import { settled } from "../runtime/awaitable.ts";
import { isRemote } from "../stores/paths.ts";
import { PLACEHOLDER } from "./checkpoints/checkpoint-store.ts";
import { checkpointKey } from "./checkpoints/checkpoint.ts";
import type { Store } from "./job-repository.ts";
import type { Ownership } from "./launches/ownership.ts";
import { insertNew } from "./rows.ts";
import { recordStray, type Leftover } from "./stray-uploads.ts";

/** A row of this size fits any server's packets, and a query for this many bytes leaves little for the garbage collector. */
const [ROW_BYTES, PAGE_BYTES] = [2 ** 19, 2 ** 17];

const OUTPUT_KEY = ["job_instance_id", "place_key", "checkpoint_key"];
const SEGMENT_KEY = [...OUTPUT_KEY, "file_index", "epoch", "first_byte"];

/**
 * Segments commit just before their chunk, under the lease, so that the chunk's items need not be held for a repeat. A
 * checkpoint names the epoch and the size of what counts, and any others are never read. In an embedded database a second
 * transaction would wait for ever for the one write lock, so there they commit with the chunk.
 */
export class RepositoryOutputs implements StagedOutputs {
  readonly #ownership: Ownership;
  readonly #stepKey: string;
  readonly #epoch: () => number;
  /** The segments that wait for a transaction of their own, which all that come meanwhile share. */
  #batch: { readonly segments: OutputSegment[]; readonly stored: Promise<void> } | undefined;
  /** Resolves when the last such transaction has ended. */
  #idle: Promise<unknown> = Promise.resolve();

  constructor(ownership: Ownership, stepKey: string, epoch: () => number) {
    this.#ownership = ownership;
    this.#stepKey = stepKey;
    this.#epoch = epoch;
  }

  async add(segments: readonly OutputSegment[], tx: Transaction): Promise<void> {
    if (segments.length === 0) return;
    const shared = this.#withWriteLock(tx);
    if (shared) return this.#insert(shared, segments);
    const batch = (this.#batch ??= this.#newBatch());
    for (const segment of segments) batch.segments.push(segment);
    return batch.stored;
  }

  async *read(source: SegmentSource, start: number, end: number, tx?: Transaction): AsyncGenerator<Buffer> {
    const { database, tables } = this.#ownership.store;
    const from = this.#inUse(tx) ?? database;
    for (let at = start; at < end;) {
      const rows = await from.query<{ content: Uint8Array }>(sql`
        select content as content from ${tables.outputSegment}
        where ${this.#isOutput(source.place, source.stepKey)} and file_index = ${source.index}
          and epoch = ${source.epoch} and first_byte >= ${at} and first_byte < ${Math.min(at + PAGE_BYTES, end)}
        order by first_byte`);
      if (rows.length === 0) return;
      for (const { content } of rows) {
        at += content.length;
        yield toBuffer(content);
      }
    }
  }

  async begin(place: string, tx?: Transaction): Promise<void> {
    const { store, instanceId } = this.#ownership;
    const key = { job_instance_id: instanceId, place_key: checkpointKey(place), checkpoint_key: this.#stepKey };
    const row = { ...key, place, epoch: this.#epoch(), published: 0 };
    const insert = insertNew(store, store.tables.stagedOutput, OUTPUT_KEY, [row]);
    const holder = this.#inUse(tx);
    if (holder) holder.defer(insert);
    else await this.#ownership.transaction((own) => own.defer(insert));
  }

  isBegun(place: string): Promise<boolean> {
    return this.#has(this.#isOutput(place));
  }

  markPublished(place: string): Promise<void> {
    const { database, tables } = this.#ownership.store;
    return database.execute(
      sql`update ${tables.stagedOutput} set published = 1 where ${this.#isOutput(place, this.#stepKey)}`,
    );
  }

  isUnpublished(place: string): Promise<boolean> {
    return this.#has(sql`${this.#isOutput(place, this.#stepKey)} and published = 0`);
  }

  removeSegments(place: string): Promise<void> {
    return removeSegments(this.#ownership.store, this.#isOutput(place, this.#stepKey));
  }

  async remove(place: string, stepKey?: string): Promise<void> {
    const { store, instanceId } = this.#ownership;
    const [where, epoch] = [this.#isOutput(place, stepKey), this.#epoch()];
    await removeSegments(store, where);
    if (stepKey === this.#stepKey && isRemote(place) && (await this.#has(sql`${where} and epoch < ${epoch}`)))
      await recordStray(store, { instanceId, place, stepKey }, epoch);
    await store.database.execute(sql`delete from ${store.tables.stagedOutput} where ${where}`);
  }

  async isSuperseded(epoch: number): Promise<boolean> {
    const { database, tables } = this.#ownership.store;
    const own = await database.query(sql`
      select 1 from ${tables.checkpoint} where checkpoint_key = ${this.#stepKey} and epoch = ${epoch}`);
    return own.length === 0;
  }

  async #has(where: Sql): Promise<boolean> {
    const { database, tables } = this.#ownership.store;
    return (await database.query(sql`select 1 from ${tables.stagedOutput} where ${where} limit 1`)).length > 0;
  }

  #newBatch(): { segments: OutputSegment[]; stored: Promise<void> } {
    const segments: OutputSegment[] = [];
    const stored = this.#idle.then(() => {
      this.#batch = undefined;
      return this.#ownership.transaction((tx) => this.#insert(tx, segments));
    });
    this.#idle = settled(stored);
    return { segments, stored };
  }

  #insert(tx: DatabaseTransaction, segments: readonly OutputSegment[]): void {
    const { store, instanceId } = this.#ownership;
    const row = Object.fromEntries([...SEGMENT_KEY, "content"].map((column) => [column, PLACEHOLDER]));
    const insert = insertNew(store, store.tables.outputSegment, SEGMENT_KEY, [row]);
    for (const { place, stepKey, index, epoch, offset, bytes } of segments) {
      for (let at = 0; at < bytes.length; at += ROW_BYTES) {
        const key = [instanceId, checkpointKey(place), stepKey, index, epoch, offset + at].map(String);
        // Compiled with the statement, the bytes would travel as hexadecimal text.
        tx.defer(insert, { values: [...key, toBuffer(bytes.subarray(at, at + ROW_BYTES))], frequent: true });
      }
    }
  }

  /** The step's transaction, if it competes with the repository's own for one write lock. */
  #withWriteLock(tx: Transaction): DatabaseTransaction | undefined {
    const { database } = this.#ownership.store;
    const open = dialectOf(database).isEmbedded ? unguarded(tx) : undefined;
    return open?.driver === database.driver ? open : undefined;
  }

  /** The same, if it has work that has not committed. */
  #inUse(tx: Transaction | undefined): DatabaseTransaction | undefined {
    const open = tx && this.#withWriteLock(tx);
    return open?.isUsed ? open : undefined;
  }

  #isOutput(place: string, stepKey?: string): Sql {
    return isOutput({ instanceId: this.#ownership.instanceId, place, stepKey });
  }
}

function isOutput({ instanceId, place, stepKey }: Omit<Leftover, "stepKey"> & { stepKey: string | undefined }): Sql {
  const ofStep = stepKey === undefined ? sql`` : sql`and checkpoint_key = ${stepKey}`;
  return sql`job_instance_id = ${instanceId} and place_key = ${checkpointKey(place)} ${ofStep}`;
}

const ROWS_PER_DELETE = 200;

/** In short transactions, so that a large output keeps no other job and no heartbeat waiting. */
async function removeSegments({ database, tables: { outputSegment } }: Store, where: Sql): Promise<void> {
  const some = sql`from ${outputSegment} where ${where} limit ${sql.raw(String(ROWS_PER_DELETE))}`;
  const remove = dialectOf(database).deleteLimited(outputSegment, some);
  while ((await database.transaction((tx) => tx.query(remove))).rowCount === ROWS_PER_DELETE) await setImmediate();
}

/** Deletes the segments of instances that will never run again, and resolves to the outputs that they had begun. */
export async function dropSegments(store: Store, instanceIds: readonly number[]): Promise<Leftover[]> {
  const { database, tables } = store;
  const where = sql`job_instance_id in (${sql.join(instanceIds)})`;
  await removeSegments(store, where);
  return database.query<Leftover>(sql`
    select job_instance_id as "instanceId", place as place, checkpoint_key as "stepKey"
    from ${tables.stagedOutput} where ${where}`);
}

export function forgetLeftover({ database, tables }: Store, leftover: Leftover): Promise<void> {
  return database.execute(sql`delete from ${tables.stagedOutput} where ${isOutput(leftover)}`);
}
