import type { JobExecution, JobExecutionSummary } from "../../domain/job-execution.ts";
import { itemToJson } from "../../domain/reject.ts";
import type { LaunchRecord } from "../../repository/history/executions.ts";
import { hideSecret } from "./command-line.ts";
import {
  describeElapsed,
  describeStatus,
  failureLines,
  headline,
  identityJson,
  stepJson,
  stepTable,
} from "./execution-view.ts";
import { excerpt, formatTime, table } from "./format.ts";

/** The process that holds a running execution. A `silent` one has let its lease lapse. */
export interface OwnerState {
  readonly host: string;
  readonly pid: number;
  readonly state: "alive" | "silent" | "dead";
}

export type Observed<E = JobExecutionSummary> = E & { readonly owner: OwnerState | null };

export function executionTable(executions: readonly Observed[]): string[] {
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

export function ownerLines({ owner }: Observed): string[] {
  return owner ? [`Process ${owner.pid} on ${owner.host} ${OWNER_STATES[owner.state]}.`] : [];
}

export function detailLines(execution: Observed<JobExecution>, launch: LaunchRecord | undefined): string[] {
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

export function summaryJson(execution: Observed): object {
  const { parameters, createTime, startTime, endTime, lastUpdated, owner } = execution;
  return { ...identityJson(execution), parameters, createTime, startTime, endTime, lastUpdated, owner };
}

export function detailJson(execution: Observed<JobExecution>, launch: LaunchRecord | undefined): object {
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
