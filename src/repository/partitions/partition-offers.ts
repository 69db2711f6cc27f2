import { CRASHED } from "../../domain/exit-status.ts";
import type { Failure } from "../../domain/failure.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import type { Owner } from "../launches/owner.ts";
import type { Ending, Ownership } from "../launches/ownership.ts";
import { IS_RUNNING } from "../rows.ts";
import type { MismatchRemedy } from "../checkpoints/target-checkpoint.ts";
import { raiseEpoch } from "../checkpoints/checkpoint.ts";

/** What the owner of a job tells whoever takes one of its partitions. */
export interface OfferSettings {
  /** The token of the job's lease. */
  readonly token: string;
  readonly leaseDuration: number;
  readonly onMismatch: MismatchRemedy | undefined;
  /** The job's version, which a remote worker's must equal. */
  readonly version: string | undefined;
}

/** A partition that has been offered, and has not completed. */
export interface OpenPartition extends Owner {
  readonly number: number;
  readonly status: "WAITING" | "STARTED" | "STOPPING" | "FAILED" | "STOPPED";
  readonly token: string;
  /** Rises with each renewal of its lease. */
  readonly beat: number;
}

export function isHeld({ status }: OpenPartition): boolean {
  return status === "STARTED" || status === "STOPPING";
}

/** How the owner of a job hands out one plan's partitions, and takes them back. Each change is fenced by the job's lease. */
export class PartitionOffers {
  readonly plan: string;
  readonly #ownership: Ownership;
  readonly #table: Sql;
  readonly #ofPlan: Sql;

  constructor(ownership: Ownership, plan: string) {
    this.plan = plan;
    this.#ownership = ownership;
    this.#table = ownership.store.tables.partition;
    this.#ofPlan = sql`plan_key = ${plan}`;
  }

  /** Offers all that have not completed. */
  offer(settings: OfferSettings): Promise<void> {
    const { executionId } = this.#ownership;
    const set = sql`status = 'WAITING', token = null, job_execution_id = ${executionId}, terms = ${JSON.stringify(settings)}`;
    return this.#update(set, sql`status in ('PENDING', 'FAILED', 'STOPPED')`);
  }

  /** Offers again what workers have stopped in order to shut down. */
  offerStopped(): Promise<void> {
    return this.#update(sql`status = 'WAITING', token = null`, sql`status = 'STOPPED'`);
  }

  /** Withdraws the offers that nobody has taken, and asks the others to stop after the chunk in hand. */
  stop(): Promise<void> {
    const set = sql`status = case when status = 'WAITING' then 'PENDING' else 'STOPPING' end`;
    return this.#update(set, sql`status in ('WAITING', 'STARTED')`);
  }

  /** Those that have been taken and have not completed, and the first `waiting` of those that have not been taken. */
  async open(waiting: number): Promise<OpenPartition[]> {
    const select = sql`
      select partition_number as number, status as status, token as token, beat as beat, host as host, pid as pid,
        pid_scope as scope, pid_start as start
      from ${this.#table} where ${this.#ofPlan}`;
    // One statement, so that a partition which is being taken is seen as one or the other.
    return this.#ownership.store.database.query<OpenPartition>(sql`
      ${select} and status in ('STARTED', 'STOPPING', 'FAILED', 'STOPPED')
      union all select * from (${select} and status = 'WAITING' order by partition_number limit ${waiting}) waiting`);
  }

  /**
   * Takes a partition from an owner that has died or gone silent, unless it has renewed its lease since, and closes its
   * step execution as crashed. It is offered again, or has failed if a `failure` is given.
   */
  async displace({ number, token, beat }: OpenPartition, reason: string, failure?: Failure): Promise<void> {
    const ending: Ending = { status: "FAILED", exitStatus: { code: CRASHED, description: reason }, failures: [] };
    const isSilent = sql`partition_number = ${number} and token = ${token} and beat = ${beat}`;
    await this.#takeBack([token], isSilent, ending, failure ? "FAILED" : "WAITING", failure);
  }

  /** Withdraws every offer, and takes back whatever still runs. After this, nothing more commits in the repository. */
  async revoke(ending: Ending): Promise<void> {
    await this.#update(sql`status = 'PENDING'`, sql`status = 'WAITING'`);
    const held = (await this.open(0)).filter(isHeld);
    const tokens = held.map(({ token }) => token);
    if (tokens.length > 0) await this.#takeBack(tokens, sql`token in (${sql.join(tokens)})`, ending, ending.status);
  }

  async #takeBack(
    tokens: readonly string[],
    where: Sql,
    ending: Ending,
    status: string,
    failure?: Failure,
  ): Promise<void> {
    const ownership = this.#ownership;
    const { database, tables } = ownership.store;
    const isTaken = sql`${this.#ofPlan} and status in ('STARTED', 'STOPPING') and ${where}`;
    // The epoch will keep a frozen owner from committing, but not from holding locks.
    for (const token of tokens) await database.driver.evict(token);
    await ownership.transaction(async (tx) => {
      // This waits for a transaction of the owner's that is under way, and keeps any other from coming between.
      tx.defer(sql`update ${this.#table} set beat = beat where ${isTaken}`);
      const held = await tx.query<{ name: string }>(sql`select step_name as name from ${this.#table} where ${isTaken}`);
      if (held.length === 0) return;
      const isTheirs = sql`step_name in (${sql.join(held.map(({ name }) => name))})`;
      tx.defer(sql`
        update ${this.#table} set status = ${status}, exit_code = ${ending.exitStatus.code}, token = null where ${isTaken}`);
      raiseEpoch(ownership.store, tx, sql`job_instance_id = ${ownership.instanceId} and ${isTheirs}`);
      tx.defer(sql`
        update ${tables.step} set ${ownership.setEnding(ending)}
        where job_execution_id = ${ownership.executionId} and ${isTheirs} and ${IS_RUNNING}`);
      ownership.recordFailures(tx, failure ? [failure] : [], null);
    });
  }

  #update(set: Sql, where: Sql): Promise<void> {
    return this.#ownership.transaction((tx) =>
      tx.defer(sql`update ${this.#table} set ${set} where ${this.#ofPlan} and ${where}`),
    );
  }
}
