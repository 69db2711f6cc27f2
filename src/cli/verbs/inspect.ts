import { isRunning, RUNNING_STATUSES, type BatchStatus } from "../../domain/batch-status.ts";
import type { JobExecution, JobExecutionSummary } from "../../domain/job-execution.ts";
import type { ResourceLock } from "../../domain/lock.ts";
import { itemToJson } from "../../domain/reject.ts";
import { loadExecution, loadLaunch, type LaunchRecord } from "../../repository/history/executions.ts";
import { everyItem, JobExplorer } from "../../repository/history/job-explorer.ts";
import type { Store } from "../../repository/job-repository.ts";
import { describeOwner, ownerState, readLease } from "../../repository/launches/lease.ts";
import { hideSecret } from "../display/command-line.ts";
import {
  describeElapsed,
  describeStatus,
  failureLines,
  headline,
  identityJson,
  stepJson,
  stepTable,
} from "../display/execution-view.ts";
import { excerpt, formatTime, table, type TableColumn } from "../display/format.ts";
import { print, printJson } from "../output.ts";
import { withRepository, type CommonOptions } from "../repository-options.ts";

export interface ListOptions extends CommonOptions {
  readonly job?: string;
  readonly status?: readonly BatchStatus[];
  readonly instance?: number;
  readonly before?: number;
  readonly limit: number;
}

/** One execution's progress or, without an id, what is running and how each job last ended. */
export function status(id: number | undefined, options: CommonOptions): Promise<unknown> {
  return withRepository(options, async (store) => {
    if (id === undefined) return printExecutions(store, await current(new JobExplorer(store)), options);
    const execution = await observe(store, await loadExecution(store, id));
    if (options.json) return printJson({ ...summaryJson(execution), steps: execution.steps.map(stepJson) });
    return print([headline(execution), ...ownerLines(execution), ...stepTable(execution)]);
  });
}

export function list(options: ListOptions): Promise<unknown> {
  const { job, status, instance: instanceId, before, limit } = options;
  return withRepository(options, async (store) => {
    const explorer = new JobExplorer(store);
    const found: JobExecutionSummary[] = [];
    const executions = everyItem<JobExecutionSummary>(({ cursor = before }) =>
      explorer.executions({ job, status, instanceId, cursor, limit: Math.min(limit, 1000) }),
    );
    for await (const execution of executions) if (found.push(execution) === limit) break;
    return printExecutions(store, found, options);
  });
}

export function show(id: number, options: CommonOptions): Promise<unknown> {
  return withRepository(options, async (store) => {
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
  return withRepository(options, async (store) => {
    const found = await new JobExplorer(store).locks();
    if (options.json) return printJson(found);
    return print(found.length > 0 ? table(COLUMNS, found) : [`No locks are held in ${store.location}.`]);
  });
}

/** The process that holds a running execution. A `silent` one has let its lease lapse. */
export interface OwnerState {
  readonly host: string;
  readonly pid: number;
  readonly state: "alive" | "silent" | "dead";
}

type Observed<E = JobExecutionSummary> = E & { readonly owner: OwnerState | null };

function executionTable(executions: readonly Observed[]): string[] {
  const status = (execution: Observed): string => {
    const state = execution.owner?.state ?? "alive";
    return describeStatus(execution) + (state === "alive" ? "" : ` (process ${state})`);
  };
  return table<Observed>(
    [
      { title: "Id", cell: ({ id }) => String(id), alignRight: true },
      { title: "Job", cell: ({ instance }) => instance.jobName },
      { title: "Status", cell: status },
      { title: "Started", cell: ({ startTime }) => (startTime ? formatTime(startTime) : "") },
      { title: "Time", cell: describeElapsed, alignRight: true },
      { title: "Parameters", cell: ({ parameters }) => excerpt(pairs(Object.entries(parameters)).join(" "), 100) },
    ],
    executions,
  );
}

const OWNER_STATES: Readonly<Record<OwnerState["state"], string>> = {
  alive: "is running it",
  silent: "has let its lease lapse, so a restart will take over",
  dead: "has died, so a restart will take over",
};

function ownerLines({ owner }: Observed): string[] {
  return owner ? [`Process ${owner.pid} on ${owner.host} ${OWNER_STATES[owner.state]}.`] : [];
}

function detailLines(execution: Observed<JobExecution>, launch: LaunchRecord | undefined): string[] {
  const { instance, startTime, endTime, lastUpdated, parameters, context, steps, failures } = execution;
  const facts = Object.entries({
    Instance: String(instance.id),
    Started: startTime && formatTime(startTime),
    ...(endTime ? { Ended: formatTime(endTime) } : { Updated: formatTime(lastUpdated) }),
    Module: launch?.module,
    Directory: launch?.directory,
  }).flatMap(([label, text]) => (text ? [`${`${label}:`.padEnd(11)}${text}`] : []));
  return [
    headline(execution),
    ...ownerLines(execution),
    "",
    ...facts,
    ...section("Parameters", Object.entries(parameters)),
    ...stepTable(execution),
    ...section("Context of the job", context),
    ...steps.flatMap((step) => section(`Context of step "${step.name}"`, step.context)),
    ...failures.flatMap((failure) => ["", ...failureLines(failure)]),
  ];
}

function summaryJson(execution: Observed): object {
  const { parameters, createTime, startTime, endTime, lastUpdated, owner } = execution;
  return { ...identityJson(execution), parameters, createTime, startTime, endTime, lastUpdated, owner };
}

function detailJson(execution: Observed<JobExecution>, launch: LaunchRecord | undefined): object {
  const { exitStatus, context, failures } = execution;
  const steps = execution.steps.map((step) => {
    const { startTime, endTime } = step;
    return { ...stepJson(step), startTime, endTime, context: Object.fromEntries(step.context) };
  });
  return {
    ...summaryJson(execution),
    exitDescription: exitStatus.description,
    module: launch?.module ?? null,
    directory: launch?.directory ?? null,
    context: Object.fromEntries(context),
    steps,
    failures,
  };
}

function section(title: string, entries: Iterable<readonly [string, unknown]>): string[] {
  const lines = pairs(entries).map((pair) => `  ${excerpt(pair)}`);
  return lines.length > 0 ? ["", `${title}:`, ...lines] : [];
}

function pairs(entries: Iterable<readonly [string, unknown]>): string[] {
  return [...entries].map(([name, value]) => hideSecret(`${name}=${itemToJson(value).replace(/^"(.*)"$/, "$1")}`));
}
