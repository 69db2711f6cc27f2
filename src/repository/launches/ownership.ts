import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { Statement } from "../../database/driver.ts";
import { isRunning, type EndStatus } from "../../domain/batch-status.ts";
import { applyChanges, EMPTY_CONTEXT } from "../../domain/execution-context.ts";
import { CRASHED, type ExitStatus } from "../../domain/exit-status.ts";
import { storable, type Failure } from "../../domain/failure.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { OwnershipLostError } from "../../errors/errors.ts";
import type { Awaitable } from "../../runtime/awaitable.ts";
import { revealAll } from "../../secrets/references.ts";
import { raiseEpoch } from "../checkpoints/checkpoint.ts";
import { loadExecution } from "../history/executions.ts";
import type { Queryable, Store } from "../job-repository.ts";
import { insertFailure, IS_RUNNING, setContext, SHORT_TEXT } from "../rows.ts";
import { forsake, heartbeatInterval, renewLease, type Lease } from "./lease.ts";
import { recordEnd } from "./unfinished.ts";

/** How a job or step execution ended. */
export interface Ending {
  readonly status: EndStatus;
  readonly exitStatus: ExitStatus;
  readonly failures: readonly Failure[];
  /** When it ended, as the database spells a time, if that is not now. */
  readonly at?: string | undefined;
}

/** The right to run one execution. All that is written through it is refused once the lease has passed to another. */
export class Ownership {
  readonly store: Store;
  readonly instanceId: number;
  readonly executionId: number;
  readonly token: string;
  readonly leaseDuration: number;
  /** Renews the lease and locks its row, or fails the transaction if the lease has passed to another. */
  readonly renewal: Statement;
  /** Names the count of skips that this owner's steps share with others, if they do. */
  readonly tallyKey: string | undefined;
  #heartbeat: NodeJS.Timeout | undefined;

  constructor(
    store: Store,
    lease: Pick<Lease, "instanceId" | "executionId" | "token" | "duration">,
    renew: Sql = renewLease(store, lease),
  ) {
    this.store = store;
    this.instanceId = lease.instanceId;
    this.executionId = lease.executionId;
    this.token = lease.token;
    this.leaseDuration = lease.duration;
    this.renewal = { ...store.database.driver.compile(renew), fence: true, frequent: true };
  }

  /** Renews the lease until the execution ends. The timer also keeps the process from exiting under a stuck step. */
  keepAlive(events: { onStopRequested(): void; onLost(error: OwnershipLostError): void }): void {
    const { database } = this.store;
    const beat = async (): Promise<void> => {
      const tx = database.begin({ urgent: true, tag: this.token });
      try {
        const [execution] = await tx.commit([this.renewal, database.driver.compile(this.status())]);
        if (execution?.status === "STOPPING") events.onStopRequested();
      } catch (error) {
        // Any other failure is left to the next beat: a lease that has lapsed is good until somebody takes it.
        if (error instanceof OwnershipLostError && this.#heartbeat) return events.onLost(error);
      } finally {
        await tx.rollback();
      }
      this.#heartbeat?.refresh();
    };
    this.#heartbeat = setTimeout(() => void beat(), heartbeatInterval(this.leaseDuration));
  }

  /** Runs `work` in a transaction that holds the lease's row. It may be run again, so it must be safe to repeat. */
  transaction<T>(work: (tx: DatabaseTransaction) => Awaitable<T>): Promise<T> {
    return this.store.database.transaction((tx) => {
      tx.queue([this.renewal]);
      return work(tx);
    }, this.token);
  }

  /** The job's context as committed, encoded. */
  jobContext(source: Queryable = this.store.database): Promise<string> {
    return loadJobContext(this.store, this.executionId, source);
  }

  /** Makes the changes of a step that ends part of the job's context. Resolves to what is left of them. */
  async handOn(tx: DatabaseTransaction, changes: string): Promise<string> {
    if (changes === EMPTY_CONTEXT) return changes;
    const merged = setContext(applyChanges(await this.jobContext(tx), changes));
    tx.defer(sql`update ${this.store.tables.jobContext} set ${merged} where job_execution_id = ${this.executionId}`);
    return EMPTY_CONTEXT;
  }

  async isStopRequested(): Promise<boolean> {
    const [execution] = await this.store.database.query(this.status());
    return execution?.status === "STOPPING";
  }

  /** Stores how the execution ended, with what `alongside` writes, and gives the lease up. */
  async end(ending: Ending, alongside: (tx: DatabaseTransaction) => void): Promise<void> {
    const { store, executionId } = this;
    try {
      await this.transaction((tx) => {
        closeExecution(store, tx, this, ending);
        alongside(tx);
        tx.defer(sql`delete from ${store.tables.lease} where job_instance_id = ${this.instanceId}`);
      });
    } catch (error) {
      forsake(this.token);
      // If the reply to this very commit was lost, its repetition finds the lease gone.
      const stored = error instanceof OwnershipLostError ? await loadExecution(store, executionId) : undefined;
      if (!stored || isRunning(stored.status) || stored.exitStatus.code === CRASHED) throw error;
    }
  }

  stopHeartbeat(): void {
    clearTimeout(this.#heartbeat);
    this.#heartbeat = undefined;
  }

  recordFailures(tx: DatabaseTransaction, failures: readonly Failure[], stepExecutionId: number | null): void {
    for (const each of failures) tx.defer(insertFailure(this.store, this.executionId, each, stepExecutionId));
  }

  /** Selects the status that says STOPPING when the owner is to stop. */
  protected status(): Sql {
    return sql`select status as status from ${this.store.tables.execution} where job_execution_id = ${this.executionId}`;
  }
}

export async function loadJobContext(
  { database, tables }: Store,
  executionId: number,
  source: Queryable = database,
): Promise<string> {
  const [job] = await source.query(sql`
    select serialized_context as context from ${tables.jobContext} where job_execution_id = ${executionId}`);
  return revealAll(String(job?.context), "The job's context");
}

/** The assignments that end a job or step execution. */
export function setEnding({ database }: Store, { status, exitStatus, at }: Ending): Sql {
  const { now } = database.driver;
  return sql`
    status = ${status}, exit_code = ${exitStatus.code}, exit_message = ${storable(exitStatus.description, SHORT_TEXT)},
    end_time = ${at ?? now}, last_updated = ${now}, version = version + 1`;
}

/** Fences an execution and its partitions, and ends it, if it meets `condition`, with the steps that still run. */
export function closeExecution(
  store: Store,
  tx: DatabaseTransaction,
  { instanceId, executionId }: Pick<Lease, "instanceId" | "executionId">,
  ending: Ending,
  condition = sql`1 = 1`,
): void {
  const end = sql`set ${setEnding(store, ending)} where job_execution_id = ${executionId}`;
  // The offers and the leases of an instance's partitions must not outlast the instance's own lease.
  tx.defer(sql`
    update ${store.tables.partition} set status = case when status = 'WAITING' then 'PENDING' else 'FAILED' end, token = null
    where job_instance_id = ${instanceId} and status in ('WAITING', 'STARTED', 'STOPPING')`);
  raiseEpoch(store, tx, sql`job_instance_id = ${instanceId}`);
  tx.defer(sql`update ${store.tables.step} ${end} and ${IS_RUNNING}`);
  tx.defer(sql`update ${store.tables.execution} ${end} and ${condition}`);
  for (const failure of ending.failures) tx.defer(insertFailure(store, executionId, failure));
  recordEnd(store, tx, instanceId, ending.status);
}
