import type { DatabaseTransaction } from "../database/database-transaction.ts";
import { dialectOf } from "../database/dialect.ts";
import type { InputState, InputUse } from "../domain/inputs.ts";
import { PARENT } from "../domain/job-parameters.ts";
import { sql, type Row, type Sql } from "../domain/sql.ts";
import { checkpointKey } from "./checkpoints/checkpoint.ts";
import type { Store } from "./job-repository.ts";
import { batchesOf } from "./rows.ts";

/** Whose use it is. A step or partition has one use of each place: that of its last visit there. */
export interface InputUser {
  readonly user: string;
  /** The key of the step's checkpoint. Partitions have that of their partitioned step. */
  readonly visit: string;
  readonly job: string;
  readonly step: string;
}

export type StoredUse = InputUse & InputUser;

const KEY = ["user_key", "place_key"];
const VALUES = `visit_key job_instance_id job_name step_name place input_role input_state
  content_size content_digest content_version has_records files`.split(/\s+/);

/** The record of one instance's inputs. It knows a place as a string, whatever store that is in. */
export class InputRecord {
  readonly instanceId: number;
  readonly #store: Store;
  readonly #table: Sql;
  readonly #isOwn: Sql;

  constructor(store: Store, instanceId: number) {
    this.instanceId = instanceId;
    this.#store = store;
    this.#table = store.tables.input;
    this.#isOwn = sql`job_instance_id = ${instanceId}`;
  }

  /** The record of the outermost job around an instance, for a thread or worker that has not been told which that is. */
  static async around(store: Store, instanceId: number): Promise<InputRecord> {
    const { database, tables } = store;
    const [outer] = await database.query<{ id: number }>(sql`
      select c.job_instance_id as id from ${tables.execution} e
      join ${tables.params} p on p.job_execution_id = e.job_execution_id and p.parameter_name = ${PARENT}
      join ${tables.checkpoint} c on c.checkpoint_key = p.parameter_value
      where e.job_instance_id = ${instanceId} limit 1`);
    return outer ? InputRecord.around(store, outer.id) : new InputRecord(store, instanceId);
  }

  /** `name` is that of a step, or of a partition's step execution. */
  userOf(job: string, name: string): Omit<InputUser, "visit"> {
    return { user: checkpointKey(this.#store.id, this.instanceId, job, name), job, step: name };
  }

  async at(places: readonly string[]): Promise<StoredUse[]> {
    const found: StoredUse[] = [];
    for (const some of batchesOf(places)) found.push(...(await this.#select(isAmong(some))));
    return found;
  }

  all(): Promise<StoredUse[]> {
    return this.#select(sql`1 = 1`);
  }

  /** What the instance's steps have made, and not moved or replaced since. */
  products(): Promise<StoredUse[]> {
    return this.#select(sql`input_role = 'made' and input_state = 'final'`);
  }

  /** The final uses of a place that two steps have read with different content, if there is one. */
  async disagreement(): Promise<StoredUse[]> {
    const isRead = sql`input_role = 'read' and input_state = 'final' and content_digest is not null`;
    const [found] = await this.#store.database.query<{ key: string }>(sql`
      select place_key as "key" from ${this.#table} where ${this.#isOwn} and ${isRead}
      group by place_key having count(distinct content_digest) > 1 limit 1`);
    return found ? this.#select(sql`${isRead} and place_key = ${found.key}`) : [];
  }

  /** The uses by steps that have committed records of a file, and have not reached their end. */
  unfinished(): Promise<StoredUse[]> {
    return this.#select(sql`
      input_role = 'read' and input_state = 'open' and content_version is not null and coalesce(has_records, 1) = 1`);
  }

  /** Stores each use in place of its user's last one of that place. */
  put(tx: DatabaseTransaction, uses: readonly StoredUse[]): void {
    const [key, values] = [KEY.map(sql.raw), VALUES.map(sql.raw)];
    for (const some of batchesOf(uses)) {
      const rows = some.map(({ user, visit, job, step, place, role, state, ...content }) => {
        const { size = null, digest = null, version = null, hasRecords, files } = content;
        const row = [user, checkpointKey(place), visit, this.instanceId, job, step, place, role, state];
        const rest = [hasRecords === undefined ? null : Number(hasRecords), files ? JSON.stringify(files) : null];
        return sql`(${sql.join([...row, size, digest, version, ...rest])})`;
      });
      tx.defer(sql`
        insert into ${this.#table} (${sql.join([...key, ...values])})
        values ${sql.join(rows)} ${dialectOf(tx.driver).onConflict(key, values)}`);
    }
  }

  /** Makes other visits' uses of `places` past. A check that has yet to pass stays as it is. */
  supersede(tx: DatabaseTransaction, { visit }: InputUser, places: readonly string[]): void {
    for (const some of batchesOf(places)) {
      tx.defer(sql`
        update ${this.#table} set input_state = 'past' where ${this.#isOwn} and ${isAmong(some)} and visit_key <> ${visit}
          and input_state <> 'past' and not (input_role = 'checked' and input_state = 'open')`);
    }
  }

  /** Gives all of a step's uses the state that its checkpoint calls for. */
  mark(tx: DatabaseTransaction, { user, visit }: InputUser, state: "open" | "final"): void {
    const other: InputState = state === "open" ? "final" : "open";
    tx.defer(sql`
      update ${this.#table} set input_state = ${state}
      where user_key = ${user} and visit_key = ${visit} and input_state = ${other}`);
  }

  /** Drops the uses of a visit that has committed nothing. */
  forget(tx: DatabaseTransaction, { user, visit }: InputUser): void {
    tx.defer(sql`delete from ${this.#table} where user_key = ${user} and visit_key = ${visit}`);
  }

  /** Drops the uses of a visit that is to be repeated. */
  forgetVisit(tx: DatabaseTransaction, visit: string): void {
    tx.defer(sql`delete from ${this.#table} where ${this.#isOwn} and visit_key = ${visit}`);
  }

  async #select(condition: Sql): Promise<StoredUse[]> {
    const rows = await this.#store.database.query(sql`
      select user_key as "user", visit_key as visit, job_name as job, step_name as step, place as place,
        input_role as "role", input_state as state, content_size as size, content_digest as digest,
        content_version as version, has_records as "hasRecords", files as files
      from ${this.#table} where ${this.#isOwn} and ${condition}`);
    return rows.map(toUse);
  }
}

function toUse({ size, digest, version, hasRecords, files, ...rest }: Row): StoredUse {
  return {
    ...rest,
    ...(version !== null && { size: Number(size), version }),
    ...(digest !== null && { digest }),
    ...(hasRecords !== null && { hasRecords: Number(hasRecords) === 1 }),
    ...(typeof files === "string" && { files: JSON.parse(files) as string[] }),
  } as StoredUse;
}

function isAmong(places: readonly string[]): Sql {
  return sql`place_key in (${sql.join(places.map((place) => checkpointKey(place)))})`;
}
