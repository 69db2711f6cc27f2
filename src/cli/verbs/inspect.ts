import { isRunning, RUNNING_STATUSES, type BatchStatus } from "../../domain/batch-status.ts";
import type { JobExecutionSummary } from "../../domain/job-execution.ts";
import type { ResourceLock } from "../../domain/lock.ts";
import { loadExecution, loadLaunch } from "../../repository/history/executions.ts";
import { JobExplorer } from "../../repository/history/job-explorer.ts";
import { everyItem } from "../../repository/history/paging.ts";
import { storeOf, type Store } from "../../repository/job-repository.ts";
import { ownerState, readLease } from "../../repository/launches/lease.ts";
import { describeOwner } from "../../repository/launches/owner.ts";
import { headline, stepJson, stepTable } from "../display/execution-view.ts";
import { formatTime, table, type TableColumn } from "../display/format.ts";
import {
  detailJson,
  detailLines,
  executionTable,
  ownerLines,
  summaryJson,
  type Observed,
} from "../display/history-view.ts";
import { print, printJson } from "../output.ts";
import { type CommonOptions, withRepository } from "../repository-options.ts";

export interface ListOptions extends CommonOptions {
  readonly job?: string;
  readonly status?: readonly BatchStatus[];
  readonly instance?: number;
  readonly before?: number;
  readonly limit: number;
}

/** One execution's progress or, without an id, what is running and how each job last ended. */
export function status(id: number | undefined, options: CommonOptions): Promise<unknown> {
  return withRepository(options, async (repository) => {
    const store = storeOf(repository);
    if (id === undefined) return printExecutions(store, await current(new JobExplorer(repository)), options);
    const execution = await observe(store, await loadExecution(store, id));
    if (options.json) return printJson({ ...summaryJson(execution), steps: execution.steps.map(stepJson) });
    return print([headline(execution), ...ownerLines(execution), ...stepTable(execution)]);
  });
}

export function list(options: ListOptions): Promise<unknown> {
  const { job, status, instance: instanceId, before, limit } = options;
  return withRepository(options, async (repository) => {
    const explorer = new JobExplorer(repository);
    const found: JobExecutionSummary[] = [];
    const executions = everyItem<JobExecutionSummary>(({ cursor = before }) =>
      explorer.executions({ job, status, instanceId, cursor, limit: Math.min(limit, 1000) }),
    );
    for await (const execution of executions) if (found.push(execution) === limit) break;
    return printExecutions(storeOf(repository), found, options);
  });
}

export function show(id: number, options: CommonOptions): Promise<unknown> {
  return withRepository(options, async (repository) => {
    const store = storeOf(repository);
    const execution = await observe(store, await loadExecution(store, id));
    const launch = await loadLaunch(store, id);
    return options.json ? printJson(detailJson(execution, launch)) : print(detailLines(execution, launch));
  });
}

async function current(explorer: JobExplorer): Promise<JobExecutionSummary[]> {
  const found = new Map<number, JobExecutionSummary>();
  const running = everyItem<JobExecutionSummary>((page) => explorer.executions({ ...page, status: RUNNING_STATUSES }));
  for await (const execution of running) found.set(execution.id, execution);
  for await (const job of everyItem<string, string>((page) => explorer.jobs(page))) {
    for (const last of (await explorer.executions({ job, limit: 1 })).items) found.set(last.id, last);
  }
  return [...found.values()].sort((a, b) => b.id - a.id);
}

async function printExecutions(
  store: Store,
  executions: readonly JobExecutionSummary[],
  { json }: CommonOptions,
): Promise<unknown> {
  const observed: Observed[] = [];
  for (const execution of executions) observed.push(await observe(store, execution));
  if (json) return printJson(observed.map(summaryJson));
  return print(observed.length > 0 ? executionTable(observed) : [`No such executions in ${store.location}.`]);
}

/** A killed execution stays STARTED until the next launch closes it, so its status alone would mislead. */
async function observe<E extends JobExecutionSummary>(store: Store, execution: E): Promise<Observed<E>> {
  const lease = isRunning(execution.status) ? await readLease(store, execution.instance.id) : undefined;
  if (lease?.executionId !== execution.id) return { ...execution, owner: null };
  return { ...execution, owner: { host: lease.host, pid: lease.pid, state: ownerState(lease) } };
}

const COLUMNS: readonly TableColumn<ResourceLock>[] = [
  { title: "Resource", cell: ({ resource }) => resource },
  { title: "Mode", cell: ({ mode }) => mode },
  { title: "State", cell: ({ state }) => state },
  { title: "Since", cell: ({ since }) => formatTime(since) },
  { title: "Execution", cell: ({ executionId }) => String(executionId), alignRight: true },
  { title: "Job", cell: ({ job }) => job },
  { title: "Step", cell: ({ step }) => step ?? "" },
  { title: "Owner", cell: ({ owner }) => describeOwner(owner) + (owner.state === "alive" ? "" : ` (${owner.state})`) },
];

export function locks(options: CommonOptions): Promise<unknown> {
  return withRepository(options, async (repository) => {
    const found = await new JobExplorer(repository).locks();
    if (options.json) return printJson(found);
    return print(found.length > 0 ? table(COLUMNS, found) : [`No locks are held in ${repository.location}.`]);
  });
}
