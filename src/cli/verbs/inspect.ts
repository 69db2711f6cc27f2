import { isRunning, RUNNING_STATUSES, type BatchStatus } from "../../domain/batch-status.ts";
import type { JobExecution, JobExecutionSummary } from "../../domain/job-execution.ts";
import { withoutSecrets } from "../../domain/masking.ts";
import type { Owed } from "../../domain/owed.ts";
import { itemToJson } from "../../domain/reject.ts";
import { listOwed } from "../../operations/owed.ts";
import { loadExecutionState } from "../../repository/history/execution-state.ts";
import { loadExecution, loadLaunch, type LaunchRecord } from "../../repository/history/executions.ts";
import { everyItem, JobExplorer } from "../../repository/history/job-explorer.ts";
import type { Store } from "../../repository/job-repository.ts";
import { describeOwner } from "../../repository/launches/lease.ts";
import { hideSecret } from "../../definition/parameter-texts.ts";
import {
  describeElapsed,
  describeStatus,
  failureLines,
  headline,
  identityJson,
  stepJson,
  stepTable,
  type Heard,
} from "../display/execution-view.ts";
import { excerpt, formatTime, table } from "../display/format.ts";
import { print, printJson } from "../output.ts";
import { withRepository, type CommonOptions } from "../repository-options.ts";

export interface ListOptions extends CommonOptions {
  readonly job?: string;
  readonly status?: readonly BatchStatus[];
  readonly instance?: number;
  readonly before?: number;
  readonly limit: number;
}

/** One execution's progress or, without an id, what is running, how each job last ended and what waits. */
export function status(id: number | undefined, options: CommonOptions & { readonly owed?: boolean }): Promise<unknown> {
  return withRepository(options, async (store) => {
    const execution = id === undefined ? undefined : await observe(store, await loadExecution(store, id));
    const owed = (): Promise<Owed[]> => listOwed(store, { executionId: id });
    if (options.owed) {
      const found = await owed();
      return options.json ? printJson(found) : print(found.length > 0 ? found.map(owedLine) : ["Nothing waits."]);
    }
    const waiting = options.json ? [] : await owed();
    const waitingLines = waiting.length > 0 ? ["", "Waiting:", ...waiting.map((each) => `  ${owedLine(each)}`)] : [];
    if (!execution) {
      await printExecutions(store, await current(new JobExplorer(store)), options.json);
      return waiting.length > 0 && print(waitingLines);
    }
    if (options.json) return printJson({ ...summaryJson(execution), steps: execution.steps.map(stepJson) });
    return print([headline(execution), ...ownerLines(execution), ...stepTable(execution), ...waitingLines]);
  });
}

function owedLine({ job, executionId, since, what, reason }: Owed): string {
  return `${job}${executionId === null ? "" : `, execution ${executionId}`}, since ${formatTime(since)}: ${what} ${reason}`;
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
    return printExecutions(store, found, options.json);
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
  json = false,
): Promise<unknown> {
  const observed: Observed[] = [];
  for (const execution of executions) observed.push(await observe(store, execution));
  if (json) return printJson(observed.map(summaryJson));
  const rows = observed.map(({ owner, ...execution }) => ({
    Id: { figure: String(execution.id) },
    Job: execution.instance.jobName,
    Status: describeStatus(execution) + (owner && owner.state !== "alive" ? ` (process ${owner.state})` : ""),
    Started: execution.startTime ? formatTime(execution.startTime) : "",
    Time: { figure: describeElapsed(execution) },
    Parameters: excerpt(pairs(Object.entries(execution.parameters)).join(" "), 100),
  }));
  return print(rows.length > 0 ? table(rows) : [`No such executions in ${store.location}.`]);
}

/** A killed execution stays STARTED until the next launch closes it, so its status alone would mislead. */
async function observe<E extends JobExecutionSummary>(store: Store, execution: E): Promise<Observed<E>> {
  if (!isRunning(execution.status)) return { ...execution, owner: null };
  const { owner, state: real, ranUntil } = await loadExecutionState(store, execution.id);
  const state = real === "CRASHED" ? "dead" : real === "SILENT" ? "silent" : "alive";
  return { ...execution, ranUntil, owner: owner && { host: owner.host, pid: owner.pid, state } };
}

export function locks(options: CommonOptions): Promise<unknown> {
  return withRepository(options, async (store) => {
    const found = await new JobExplorer(store).locks();
    if (options.json) return printJson(found);
    const rows = found.map(({ resource, mode, state, since, executionId, job, step, owner }) => ({
      Resource: resource,
      Mode: mode,
      State: state,
      Since: formatTime(since),
      Execution: { figure: String(executionId) },
      Job: job,
      Step: step ?? "",
      Owner: describeOwner(owner) + (owner.state === "alive" ? "" : ` (${owner.state})`),
    }));
    return print(rows.length > 0 ? table(rows) : [`No locks are held in ${store.location}.`]);
  });
}

/** The process that holds a running execution. A `silent` one has let its lease lapse. */
export interface OwnerState {
  readonly host: string;
  readonly pid: number;
  readonly state: "alive" | "silent" | "dead";
}

type Observed<E = JobExecutionSummary> = E & Heard & { readonly owner: OwnerState | null };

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
    ...section("Context of the job", withoutSecrets(context)),
    ...steps.flatMap((step) => section(`Context of step "${step.name}"`, withoutSecrets(step.context))),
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
    return { ...stepJson(step), startTime, endTime, context: Object.fromEntries(withoutSecrets(step.context)) };
  });
  return {
    ...summaryJson(execution),
    exitDescription: exitStatus.description,
    module: launch?.module ?? null,
    directory: launch?.directory ?? null,
    context: Object.fromEntries(withoutSecrets(context)),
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
