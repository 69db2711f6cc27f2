import { setTimeout as sleep } from "node:timers/promises";
import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { StepCounts } from "../../domain/step-execution.ts";
import type { Store } from "../job-repository.ts";
import { COUNT_COLUMNS, toCounts, type CountsRow } from "../rows.ts";

// When commits that hold nothing but the checkpoint follow each other closely, updating the step's row is a quarter of
// the server's work. Such a commit ends the checkpoint's STATE with the step's counts instead, so they are just as
// durable, and the row is brought up to date from there: shortly afterwards, and by whoever raises the epoch.

/** The columns of a step's counts, in the order of `countValues`. */
export const COUNT_NAMES = "read write filter read_skip process_skip write_skip commit rollback"
  .split(" ")
  .map((name) => `${name}_count`);

/** A commit is in a burst if it starts this soon after the last one ended, and is not among a claim's first. */
const [BURST_GAP_MS, BURST_AFTER] = [1, 200];

/** How long the step's row may trail, and with that how long a stop may go unseen. */
const TRAIL_MS = 100;

/** A STATE that carries `counts`, which are the values for `setCounts`. */
export function withCounts(state: string, counts: readonly string[]): string {
  return `${state.slice(0, -1)},"counts":[${counts.join()}]}`;
}

/** Brings up to date the steps whose counts trail those in the `checkpoints` that meet this condition. */
export function catchUpCounts(store: Store, tx: DatabaseTransaction, checkpoints: Sql): void {
  if (mayTrail(store)) tx.defer(catchUp(store, checkpoints));
}

/**
 * Raises the epoch of the unfinished `checkpoints`. That waits for a commit that is under way and shuts out any that is
 * not, so what `tx` reads of them and of their steps' counts afterwards is final.
 */
export function shutOut(store: Store, tx: DatabaseTransaction, checkpoints: Sql): void {
  tx.defer(sql`update ${store.tables.checkpoint} set epoch = epoch + 1 where ${checkpoints} and phase <> 'completed'`);
  catchUpCounts(store, tx, checkpoints);
}

export function mayTrail({ database }: Store): boolean {
  return database.dialect === "postgres";
}

/** The committed counts of an instance's step executions whose rows trail, by their ids. */
export async function trailingCounts(store: Store, instanceId: number): Promise<Map<number, StepCounts>> {
  if (!mayTrail(store)) return new Map();
  const rows = await store.database.query<CountsRow & { id: number }>(sql`
    select id, ${COUNT_COLUMNS} from ${carried(store, sql`job_instance_id = ${instanceId}`)}
    where commit_count > (select s.commit_count from ${store.tables.step} s where s.step_execution_id = c.id)`);
  return new Map(rows.map((row) => [row.id, toCounts(row)]));
}

function catchUp(store: Store, checkpoints: Sql): Sql {
  return sql`
    update ${store.tables.step} s set version = version + 1, last_updated = ${store.database.driver.now},
      ${sql.raw(COUNT_NAMES.map((name) => `${name} = c.${name}`).join(", "))}
    from ${carried(store, checkpoints)} where s.step_execution_id = c.id and s.commit_count < c.commit_count`;
}

/** The counts in these checkpoints, as a table `c`. STATE is not parsed, since PostgreSQL refuses JSON with a NUL. */
function carried({ tables }: Store, checkpoints: Sql): Sql {
  const columns = [...COUNT_NAMES, "id"].map((name, index) => `counts[${index + 1}] as ${name}`);
  return sql`(
    select ${sql.raw(columns.join(", "))} from (
      select string_to_array(substring(state from ',"counts":[[]([0-9,]+)[]][}]$'), ',')::bigint[] as counts
      from ${tables.checkpoint} where ${checkpoints} and phase = 'working' offset 0) lists) c`;
}

/** Tells when one claim's commits come in a burst, and has the step's row follow them. */
export class Burst {
  /** Whether the step's row was found to say STOPPING. */
  isStopping = false;
  readonly #store: Store;
  #commits = 0;
  #lastEnd = -Infinity;
  #isBehind = false;
  #isFollowing = false;

  constructor(store: Store) {
    this.#store = store;
  }

  get isOn(): boolean {
    return this.#commits > BURST_AFTER && performance.now() - this.#lastEnd < BURST_GAP_MS;
  }

  /** Notes a commit. One that left its counts in the checkpoint gives that checkpoint's key. */
  committed(trailingKey?: string): void {
    this.#commits++;
    this.#lastEnd = performance.now();
    this.#isBehind = trailingKey !== undefined;
    if (trailingKey !== undefined && !this.#isFollowing) void this.#follow(trailingKey);
  }

  async #follow(key: string): Promise<void> {
    const { database } = this.#store;
    const update = database.driver.compile(sql`${catchUp(this.#store, sql`checkpoint_key = ${key}`)} returning status`);
    this.#isFollowing = true;
    while (this.#isBehind) {
      await sleep(TRAIL_MS, undefined, { ref: false });
      this.#isBehind = false;
      const tx = database.begin({});
      // What a failed attempt misses is left to the next, or to the step's end. The heartbeat too sees a stop.
      const [step] = await tx.commit([{ ...update, frequent: true }]).catch(() => []);
      await tx.rollback();
      this.isStopping ||= step?.status === "STOPPING";
    }
    this.#isFollowing = false;
  }
}
