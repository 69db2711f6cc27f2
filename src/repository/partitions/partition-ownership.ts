import { randomBytes } from "node:crypto";
import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { decode } from "../../values/codec.ts";
import { applyChanges } from "../../domain/context-changes.ts";
import { OwnershipLostError } from "../../errors/errors.ts";
import { EMPTY_CONTEXT } from "../../domain/execution-context.ts";
import type { PlannedPartition } from "../../domain/partition.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { NO_TIME, roundTimes } from "../../domain/step-execution.ts";
import { checkpointKey } from "../checkpoints/checkpoint.ts";
import type { Store } from "../job-repository.ts";
import { thisProcess } from "../launches/owner.ts";
import { Ownership, type Ending } from "../launches/ownership.ts";
import type { OfferSettings } from "./partition-offers.ts";
import type { PlannedRow } from "./partitions.ts";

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
  const [row] = await database.query<PlannedRow & { instanceId: number; visit: number; terms: string }>(sql`
    select partition_name as name, partition_number as number, partition_count as count, partition_values as encoded,
      parent_name as step, step_name as "stepName", job_instance_id as "instanceId", visit as visit, terms as terms
    from ${tables.partition}
    where plan_key = ${plan} and partition_number > ${after} and job_execution_id = ${executionId} and status = 'WAITING'
    order by partition_number limit 1`);
  if (!row) return undefined;
  const { name, number, count, encoded, instanceId, step, stepName, visit } = row;
  const partition = { name, number, count, values: decode(encoded) };
  return {
    plan,
    executionId,
    number,
    instanceId,
    step,
    stepName,
    visit,
    partition,
    settings: JSON.parse(row.terms) as OfferSettings,
  };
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
  try {
    await store.database.transaction((tx) => tx.defer(take, { fence: true }), token);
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
  override async jobContext(source: Pick<DatabaseTransaction, "query"> = this.store.database): Promise<string> {
    const { tables } = this.store;
    const [row] = await source.query<{ context: string; changes: string | null }>(sql`
      select serialized_context as context, job_context_changes as changes from ${tables.jobContext}, ${tables.checkpoint}
      where job_execution_id = ${this.executionId} and checkpoint_key = ${this.offer.plan}`);
    return applyChanges(String(row?.context), row?.changes ?? EMPTY_CONTEXT);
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
