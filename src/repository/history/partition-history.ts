import { isRunning } from "../../domain/batch-status.ts";
import { CRASHED } from "../../domain/exit-status.ts";
import { describeFailure, type Failure } from "../../domain/failure.ts";
import type { PartitionState } from "../../domain/partition.ts";
import { sql, type Sql } from "../../domain/sql.ts";
import { addCounts, NO_COUNTS, type StepCounts } from "../../domain/step-execution.ts";
import type { WorkerState } from "../../domain/worker.ts";
import { groupBy } from "../../values/group-by.ts";
import type { Store } from "../job-repository.ts";
import { isProvablyDead, OWNER_COLUMNS, type Owner } from "../launches/lease.ts";
import { listWorkers } from "../launches/workers.ts";
import { decodeFailure } from "../rows.ts";
import { hasLostOwner, type ExecutionState } from "./execution-state.ts";
import { executionsOf, isWithinVisit, type PartitionedRun } from "./partitioned-runs.ts";
import { loadRuns, type StepRun } from "./step-history.ts";

// A step may have ten thousand partitions, and is asked for every second while it is watched. So the database counts
// those that have completed or not begun, and only the others, and those of one page, are read.

/** A partition as one run of its step left it, or has it now. */
export interface PartitionRecord extends Omit<PartitionState, "values" | "count"> {
  /** The status, unless the process that ran it has died or is silent. */
  readonly state: PartitionState["status"] | "CRASHED" | "SILENT";
  /** The execution that ran it last. */
  readonly executionId: number | null;
  /** Why it has failed. */
  readonly exitMessage: string;
  readonly lastRun: StepRun | undefined;
}

/** Partitions that stand alike. */
export interface PartitionGroup extends Pick<PartitionRecord, "status" | "state"> {
  /** The number of its one partition, or one of `COUNTED`. */
  readonly key: number;
  readonly count: number;
}

const COUNTED = { COMPLETED: -1, WAITING: -2, PENDING: -3 } as const;

interface PlanRow extends Pick<PartitionRecord, "step" | "stepName" | "name" | "number">, Omit<Owner, "host"> {
  readonly status: PartitionState["status"] | "STOPPING";
  readonly host: string | null;
  readonly offeredBy: number | null;
}

/** A failure that has no step execution, as when a partition could not start. */
type LooseFailure = Failure & { readonly executionId: number };

/** The partitions of one run of a step, as `execution` shows them. */
export class PartitionHistory {
  readonly #store: Store;
  readonly #execution: ExecutionState;
  readonly #run: PartitionedRun;
  #failures: Promise<Map<string, LooseFailure>> | undefined;

  constructor(store: Store, execution: ExecutionState, run: PartitionedRun) {
    this.#store = store;
    this.#execution = execution;
    this.#run = run;
  }

  /** Each partition is in one group. */
  async groups(): Promise<PartitionGroup[]> {
    const { status, size } = this.#run;
    if (status === "COMPLETED") return [{ key: COUNTED.COMPLETED, status, state: status, count: size }];
    const rows = await this.#store.database.query<{ key: number; count: number }>(sql`
      select group_key as "key", count(*) as count from (${await this.#grouped()}) g group by group_key`);
    const counted = (["COMPLETED", "WAITING", "PENDING"] as const).flatMap((state) =>
      rows.filter(({ key }) => key === COUNTED[state]).map((row) => ({ ...row, status: state, state })),
    );
    const others = await this.#load(rows.flatMap(({ key }) => (key > 0 ? [key] : [])));
    return [...counted, ...others.map(({ number, status, state }) => ({ key: number, status, state, count: 1 }))];
  }

  /** Some of the partitions that are in `groups`, by number. */
  async page(groups: readonly PartitionGroup[], offset: number, limit: number): Promise<PartitionRecord[]> {
    const keys = listOf(groups.map(({ key }) => key));
    const rows = await this.#store.database.query<{ number: number }>(sql`
      select partition_number as number from (${await this.#grouped()}) g
      where group_key in (${keys}) order by partition_number limit ${limit} offset ${sql.raw(String(offset))}`);
    return this.#load(rows.map(({ number }) => number));
  }

  /** Selects each partition's number, and the key of its group. */
  async #grouped(): Promise<Sql> {
    const { tables } = this.#store;
    const run = this.#run;
    const key = (state: keyof typeof COUNTED): Sql => listOf([COUNTED[state]]);
    const runs = sql`select 1 from ${tables.step} s where s.step_name = p.step_name and ${isWithinVisit(run)}`;
    const failed = sql.join(["", ...(await this.#looseFailures()).keys()]);
    const ifRunning = sql`
      when p.status in ('STARTED', 'STOPPING') then partition_number
      when p.status = 'WAITING' then ${key(hasLostOwner(this.#execution) ? "PENDING" : "WAITING")}`;
    const group = sql`case
      when exists (${runs} and s.status = 'COMPLETED') then ${key("COMPLETED")}
      when p.step_name in (${failed}) or exists (${runs}) then partition_number
      ${isRunning(run.status) ? ifRunning : sql``} else ${key("PENDING")} end`;
    return sql`
      select partition_number, ${run.status === "COMPLETED" ? key("COMPLETED") : group} as group_key
      from ${tables.partition} p where plan_key = ${run.plan}`;
  }

  /** The last of the visit for each step name. */
  #looseFailures(): Promise<Map<string, LooseFailure>> {
    const { database, tables } = this.#store;
    const load = async (): Promise<Map<string, LooseFailure>> => {
      const rows = await database.query<{ executionId: number; detail: string }>(sql`
        select job_execution_id as "executionId", detail as detail from ${tables.failure}
        where job_execution_id in (${executionsOf(this.#run)}) and step_execution_id is null order by failure_id + 0`);
      const failures = rows.map((row) => ({ ...decodeFailure(row), executionId: row.executionId }));
      return new Map(failures.map((failure) => [failure.step ?? "", failure]));
    };
    return (this.#failures ??= load());
  }

  async #load(numbers: readonly number[]): Promise<PartitionRecord[]> {
    if (numbers.length === 0) return [];
    const [store, run] = [this.#store, this.#run];
    const { database, tables } = store;
    const chosen = sql`plan_key = ${run.plan} and partition_number in (${listOf(numbers)})`;
    const planned = await database.query<PlanRow>(sql`
      select parent_name as step, step_name as "stepName", partition_name as name, partition_number as number,
        status as status, job_execution_id as "offeredBy", ${OWNER_COLUMNS}
      from ${tables.partition} where ${chosen} order by partition_number`);
    const names = sql`select p.step_name from ${tables.partition} p where ${chosen}`;
    const runs = groupBy(
      await loadRuns(store, sql`${isWithinVisit(run)} and step_name in (${names})`),
      (each) => each.name,
    );
    const taken = await database.query<{ number: number; host: string; pid: number }>(sql`
      select partition_number as number, host as host, pid as pid from ${tables.partitionOwner}
      where job_execution_id in (${executionsOf(run)}) and ${chosen} order by job_execution_id`);
    const owners = new Map(taken.map(({ number, ...owner }) => [number, owner]));
    const failures = await this.#looseFailures();
    const workers = isRunning(run.status) ? await listWorkers(store) : [];
    return planned.map((row) => {
      const owner = owners.get(row.number) ?? ownerInPlan(row, run);
      const left = asLeft(row, owner, runs.get(row.stepName) ?? [], failures.get(row.stepName));
      return isRunning(run.status) ? { ...left, ...asNow(row, left, this.#execution, workers) } : left;
    });
  }
}

/** They stand in the statement itself, since there may be more of them than a statement can bind. */
function listOf(integers: readonly number[]): Sql {
  return sql.raw(integers.join(", "));
}

/** Release 0.1.0 kept only the process that ran it last, which may have been in a later attempt. */
function ownerInPlan({ host, pid, offeredBy }: PlanRow, run: StepRun): PartitionRecord["owner"] {
  return host !== null && (offeredBy ?? 0) <= run.executionId ? { host, pid } : null;
}

function asLeft(
  { step, stepName, name, number }: PlanRow,
  owner: PartitionRecord["owner"],
  runs: readonly StepRun[],
  failure: LooseFailure | undefined,
): PartitionRecord {
  const lastRun = runs.at(-1);
  const common = { step, stepName, name, number, owner, lastRun, totals: sumOf(runs) };
  if (failure && lastRun?.status !== "COMPLETED" && failure.executionId >= (lastRun?.executionId ?? 0)) {
    const { executionId } = failure;
    return { ...common, status: "FAILED", state: "FAILED", executionId, exitMessage: describeFailure(failure) };
  }
  if (!lastRun) return { ...common, status: "PENDING", state: "PENDING", executionId: null, exitMessage: "" };
  const { status: stored, exitCode, exitMessage, executionId } = lastRun;
  const status = stored === "COMPLETED" || stored === "STOPPED" ? stored : isRunning(stored) ? "STARTED" : "FAILED";
  return { ...common, status, state: exitCode === CRASHED ? "CRASHED" : status, executionId, exitMessage };
}

/** While the step runs, the plan's row says what is offered and held. A remote worker goes on although the job's process has died. */
function asNow(
  { status, host, ...holder }: PlanRow,
  left: PartitionRecord,
  execution: ExecutionState,
  workers: readonly WorkerState[],
): Pick<PartitionRecord, "status" | "state" | "exitMessage"> {
  if (status === "WAITING" && !hasLostOwner(execution)) return { status, state: status, exitMessage: "" };
  if ((status !== "STARTED" && status !== "STOPPING") || host === null || left.status === "COMPLETED") return left;
  const held = (state: PartitionRecord["state"]): ReturnType<typeof asNow> => {
    return { status: "STARTED", state, exitMessage: "" };
  };
  const isHolder = (each: { host: string; pid: number } | null): boolean =>
    each?.host === host && each.pid === holder.pid;
  if (isProvablyDead({ ...holder, host })) return held("CRASHED");
  if (isHolder(execution.owner)) return held(hasLostOwner(execution) ? execution.state : "STARTED");
  return held(workers.some((worker) => isHolder(worker) && worker.status !== "silent") ? "STARTED" : "SILENT");
}

function sumOf(runs: readonly StepRun[]): StepCounts {
  return runs.reduce((sum, { counts }) => addCounts(sum, counts), NO_COUNTS);
}
