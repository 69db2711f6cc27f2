import { randomBytes } from "node:crypto";
import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { dialectOf } from "../../database/dialect.ts";
import { applyChanges, EMPTY_CONTEXT } from "../../domain/execution-context.ts";
import { CRASHED } from "../../domain/exit-status.ts";
import type { Failure } from "../../domain/failure.ts";
import type { Partition, PlannedPartition } from "../../domain/partition.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { NO_TIME, roundTimes } from "../../domain/step-execution.ts";
import { OwnershipLostError } from "../../errors/errors.ts";
import { revealAll } from "../../secrets/references.ts";
import { decode } from "../../values/codec.ts";
import { checkpointKey, raiseEpoch } from "../checkpoints/checkpoint.ts";
import type { MismatchRemedy } from "../checkpoints/target-checkpoint.ts";
import type { Queryable, Store } from "../job-repository.ts";
import { OWNER_COLUMNS, thisProcess, type Owner } from "../launches/lease.ts";
import { Ownership, setEnding, type Ending } from "../launches/ownership.ts";
import { IS_RUNNING } from "../rows.ts";

/** What the owner of a job tells whoever takes one of its partitions. */
interface OfferSettings {
  /** The token of the job's lease. */
  readonly token: string;
  readonly leaseDuration: number;
  readonly onMismatch: MismatchRemedy | undefined;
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
      select partition_number as number, status as status, token as token, beat as beat, ${OWNER_COLUMNS}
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
        update ${tables.step} set ${setEnding(ownership.store, ending)}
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

/** Tells a worker that an execution has offered partitions of a plan. It may be stale, so the repository decides. */
export interface PartitionMessage {
  readonly plan: string;
  readonly executionId: number;
}

interface Offer extends PartitionMessage {
  readonly number: number;
}

/** An offer as the repository has it. */
export interface OfferedPartition extends Offer {
  readonly instanceId: number;
  readonly step: string;
  readonly stepName: string;
  readonly visit: number;
  readonly partition: PlannedPartition;
  readonly settings: OfferSettings;
}

/** The first partition that still waits, of those whose number is above `after`. */
export async function nextOffer(
  { database, tables }: Store,
  { plan, executionId }: PartitionMessage,
  after: number,
): Promise<OfferedPartition | undefined> {
  type Row = Omit<OfferedPartition, keyof PartitionMessage | "partition" | "settings"> & Partition;
  const [row] = await database.query<Row & { encoded: string; terms: string }>(sql`
    select partition_name as name, partition_number as number, partition_count as count, partition_values as encoded,
      parent_name as step, step_name as "stepName", job_instance_id as "instanceId", visit as visit, terms as terms
    from ${tables.partition}
    where plan_key = ${plan} and partition_number > ${after} and job_execution_id = ${executionId} and status = 'WAITING'
    order by partition_number limit 1`);
  if (!row) return undefined;
  const { name, count, encoded, terms, ...offer } = row;
  const partition = { name, number: offer.number, count, values: decode(revealAll(encoded, `Partition "${name}"`)) };
  return { ...offer, plan, executionId, partition, settings: JSON.parse(terms) as OfferSettings };
}

/** Takes a partition's lease. Resolves to nothing if another was first, or the offer has been withdrawn. */
export async function takePartition(store: Store, offer: OfferedPartition): Promise<PartitionOwnership | undefined> {
  // It starts with the job's token, so that evicting the job's owner also ends the transactions of its partitions.
  const token = `${offer.settings.token} ${randomBytes(4).toString("hex")}`;
  const { host, pid, scope, start } = thisProcess();
  // Our own token there means that this transaction has committed before, and the reply was lost.
  const take = sql`
    update ${store.tables.partition}
    set status = case when status = 'WAITING' then 'STARTED' else status end, token = ${token}, beat = beat + 1,
      host = ${host}, pid = ${pid}, pid_scope = ${scope}, pid_start = ${start}
    where ${isOffer(offer)} and (status = 'WAITING' or token = ${token})`;
  // The plan's row names only the last owner, so each attempt keeps its own.
  const key = [sql`job_execution_id`, sql`plan_key`, sql`partition_number`];
  const remember = sql`
    insert into ${store.tables.partitionOwner} (${sql.join(key)}, host, pid)
    values (${sql.join([offer.executionId, offer.plan, offer.number, host, pid])})
    ${dialectOf(store.database).onConflict(key, [sql`host`, sql`pid`])}`;
  try {
    await store.database.transaction((tx) => {
      tx.defer(take, { fence: true });
      tx.defer(remember);
    }, token);
    return new PartitionOwnership(store, offer, token);
  } catch (error) {
    if (error instanceof OwnershipLostError) return undefined;
    throw error;
  }
}

/** The right to run one partition. Its lease is the partition's own row, so it needs nothing of the job's owner. */
export class PartitionOwnership extends Ownership {
  readonly offer: OfferedPartition;
  override readonly tallyKey: string;

  constructor(store: Store, offer: OfferedPartition, token: string) {
    const renew = sql`update ${store.tables.partition} set beat = beat + 1 where ${isOffer(offer)} and token = ${token}`;
    super(store, { ...offer, token, duration: offer.settings.leaseDuration }, renew);
    this.offer = offer;
    this.tallyKey = checkpointKey(store.id, offer.instanceId, offer.step);
  }

  /** Includes what the partitioned step has set, which reaches the stored context only when that step ends. */
  override async jobContext(source: Queryable = this.store.database): Promise<string> {
    const { tables } = this.store;
    const [row] = await source.query<{ context: string; changes: string | null }>(sql`
      select serialized_context as context, job_context_changes as changes from ${tables.jobContext}, ${tables.checkpoint}
      where job_execution_id = ${this.executionId} and checkpoint_key = ${this.offer.plan}`);
    return revealAll(applyChanges(String(row?.context), row?.changes ?? EMPTY_CONTEXT), "The job's context");
  }

  /** The changes stay with the partition's checkpoint, until the partitioned step gathers them. */
  override handOn(_tx: DatabaseTransaction, changes: string): Promise<string> {
    return Promise.resolve(changes);
  }

  /** Stores how the partition has ended. That is final, even if the commit's reply is lost and an error follows. */
  conclude(tx: DatabaseTransaction, { status, exitStatus }: Ending, rollbacks: number, time = NO_TIME): void {
    const { read, process, write } = roundTimes(time);
    tx.defer(sql`
      update ${this.store.tables.partition}
      set status = ${status}, exit_code = ${exitStatus.code}, rollback_count = rollback_count + ${rollbacks},
        read_ms = read_ms + ${read}, process_ms = process_ms + ${process}, write_ms = write_ms + ${write}
      where ${isOffer(this.offer)} and status in ('STARTED', 'STOPPING')`);
  }

  protected override status(): Sql {
    return sql`select status as status from ${this.store.tables.partition} where ${isOffer(this.offer)}`;
  }
}

function isOffer({ plan, number, executionId }: Offer): Sql {
  return sql`plan_key = ${plan} and partition_number = ${number} and job_execution_id = ${executionId}`;
}
