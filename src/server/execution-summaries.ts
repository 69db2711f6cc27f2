import { inspect } from "node:util";
import { parse, stringify } from "devalue";
import { isRunning } from "../domain/batch-status.ts";
import type { ContextEntries } from "../domain/execution-context.ts";
import type { ErrorRecord, Failure } from "../domain/failure.ts";
import { isSecretName, shownParameter, type JobParameter } from "../domain/job-parameters.ts";
import type { Reject } from "../domain/reject.ts";
import { searchExecutions, UNFINISHED, type Search } from "../repository/history/execution-search.ts";
import { loadExecutionState, loadExecutionStates, type ExecutionState } from "../repository/history/execution-state.ts";
import { loadParameters } from "../repository/history/executions.ts";
import {
  loadSamples,
  loadSteps,
  MAX_STEPS,
  samplesOf,
  type Sample,
  type StepRecord,
} from "../repository/history/step-history.ts";
import { readable } from "../repository/rows.ts";
import type * as Api from "./api-types.ts";
import type { Services } from "./routes.ts";

export async function executionPage(
  services: Services,
  search: Search,
  limit: number,
): Promise<Api.Page<Api.ExecutionSummary>> {
  const ids = await searchExecutions(services.store, search, limit + 1);
  const items = await summaries(services, await loadExecutionStates(services.store, ids.slice(0, limit)));
  return { items, next: ids.length > limit ? (ids[limit - 1] ?? null) : null };
}

export async function summaryOf(services: Services, id: number): Promise<Api.ExecutionSummary> {
  const execution = await loadExecutionState(services.store, id);
  const parameters = await loadParameters(services.store, [id]);
  return summaryView(services, execution, await progressOf(services, execution), parameters.get(id));
}

export async function summaries(
  services: Services,
  executions: readonly ExecutionState[],
): Promise<Api.ExecutionSummary[]> {
  const ids = executions.map(({ id }) => id);
  const parameters = await loadParameters(services.store, ids);
  const views: Api.ExecutionSummary[] = [];
  for (const each of executions) {
    views.push(summaryView(services, each, await progressOf(services, each), parameters.get(each.id)));
  }
  return views;
}

async function progressOf({ store }: Services, execution: ExecutionState): Promise<Api.Progress[]> {
  if (!isRunning(execution.status)) return [];
  const steps = (await loadSteps(store, execution)).filter(({ status }) => isRunning(status));
  const sampled = await loadSamples(store, execution.id, MAX_STEPS);
  return steps.flatMap((step) => progressView(step, execution, samplesOf(sampled, step)?.samples) ?? []);
}

export function summaryView(
  services: Services,
  execution: ExecutionState,
  progress: readonly Api.Progress[],
  parameters: readonly JobParameter[] = [],
): Api.ExecutionSummary {
  const { instanceId, job, exitCode, exitMessage, owner, isLatest } = execution;
  return {
    ...runView(execution),
    instanceId,
    job,
    exitCode,
    exitMessage,
    progress,
    isLatest,
    parameters: parameters.map(parameterView),
    owner: owner && { ...owner, lastSeen: owner.lastSeen.toISOString() },
    actions: services.readOnly ? [] : actionsOn(services, execution, parameters),
  };
}

export function awaitsRestart(execution: ExecutionState): boolean {
  return execution.isLatest && (UNFINISHED.includes(execution.status) || hasLostOwner(execution));
}

function actionsOn({ runner }: Services, execution: ExecutionState, parameters: readonly JobParameter[]): Api.Action[] {
  if (!awaitsRestart(execution)) return execution.state === "STARTED" || execution.state === "STARTING" ? ["stop"] : [];
  const job = runner.jobs.get(execution.job);
  const mayRestart = job && job.restartable !== false && !parameters.some(({ type }) => type === "redacted");
  return mayRestart ? ["restart", "abandon"] : ["abandon"];
}

/** The rate is taken over at least this long, so that it is steady and still follows a step that changes its pace. */
const WINDOW_MS = 10_000;

export function runView({ id, status, state, startTime, endTime, ranUntil }: Timed): Api.Run {
  const duration = Math.max(0, ranUntil.getTime() - startTime.getTime());
  return { id, status, state, startTime: startTime.toISOString(), endTime: endTime?.toISOString() ?? null, duration };
}

type Timed = Pick<ExecutionState, "id" | "status" | "state" | "startTime" | "endTime" | "ranUntil">;

export function hasLostOwner({ state }: Pick<ExecutionState, "state">): boolean {
  return state === "CRASHED" || state === "SILENT";
}

/** A step that is marked as running is no more alive than its execution. */
export function stepTimes(step: StepRecord, execution: ExecutionState): Api.Run {
  const state = isRunning(step.status) && hasLostOwner(execution) ? execution.state : step.status;
  return runView({ ...step, state, ranUntil: step.endTime ?? execution.ranUntil });
}

export function stepRunView(step: StepRecord, execution: ExecutionState): Api.StepRun {
  return { ...stepTimes(step, execution), name: step.name, exitCode: step.exitCode, counts: step.counts };
}

export function progressView(
  step: StepRecord,
  execution: ExecutionState,
  samples: readonly Sample[] = [],
): Api.Progress | null {
  if (!isRunning(step.status)) return null;
  const last = samples.at(-1);
  const still = { step: step.name, read: step.counts.read, fraction: null, rate: null, timeLeft: null };
  if (!last) return still;

  const [lastAt, lastRead, , , fraction] = last;
  const known = { ...still, read: Math.max(still.read, lastRead), fraction };
  const first = samples.findLast(([at]) => lastAt - at >= WINDOW_MS) ?? samples[0] ?? last;
  const [firstAt, firstRead, , , firstFraction] = first;
  const span = lastAt - firstAt;
  const meanCommit = lastAt / Math.max(1, step.counts.commits);
  const hasStalled = stepTimes(step, execution).duration - lastAt > WINDOW_MS + 3 * meanCommit;
  if (hasLostOwner(execution)) return known;
  if (hasStalled) return { ...known, rate: 0 };
  if (span === 0) return { ...known, rate: lastAt > 0 ? (1000 * lastRead) / lastAt : null };

  const gain = (fraction ?? 0) - (firstFraction ?? 0);
  const timeLeft = fraction !== null && gain > 0 ? Math.round((span * (1 - fraction)) / gain) : null;
  return { ...known, rate: (1000 * (lastRead - firstRead)) / span, timeLeft };
}

const WHOLE = { depth: null, maxArrayLength: null, maxStringLength: null, breakLength: 100 };

/** A property named like a password in inspected text, which `redact` would miss since it is in no URL. */
const PASSWORD_PROPERTY = /(passw(?:or)?d'?(?::| =>) )(['"`])(?:\\.|(?!\2)[^\\])*\2/gi;

/** Any stored value, as JavaScript shows it. */
export function valueText(value: unknown): string {
  if (typeof value === "string" || typeof value === "bigint") return String(value);
  return inspect(withoutSecrets(value), WHOLE).replace(PASSWORD_PROPERTY, "$1'***'");
}

/** A copy, with `***` for each text that stands under a secret's name. */
function withoutSecrets(value: unknown): unknown {
  // A context may hold a URL, which `structuredClone` cannot copy.
  const copy: unknown = parse(stringify(value));
  const parts = new Set<unknown>([copy]);
  for (const part of parts) {
    if (typeof part !== "object" || part === null || ArrayBuffer.isView(part)) continue;
    const isKeyed = part instanceof Map || part instanceof URLSearchParams;
    for (const [key, member] of isKeyed || part instanceof Set ? part.entries() : Object.entries(part)) {
      if (typeof member !== "string") parts.add(member);
      else if (typeof key !== "string" || !isSecretName(key) || part instanceof Set) continue;
      else if (isKeyed) part.set(key, "***");
      else Reflect.set(part, key, "***");
    }
  }
  return copy;
}

function namedValue(name: string, value: unknown): Api.NamedValue {
  const isObject = typeof value === "object" && value !== null;
  const type = isObject ? Object.prototype.toString.call(value).slice(8, -1) : value === null ? "null" : typeof value;
  return { name, type, text: type === "string" && isSecretName(name) ? "***" : valueText(value) };
}

export function contextView(entries: ContextEntries | undefined): Api.NamedValue[] {
  return [...(entries ?? [])].map(([name, value]) => namedValue(name, value));
}

function parameterView({ name, type, text, identifying }: JobParameter): Api.Parameter {
  if (type === "secret") return { name, type, text: `$${text}`, identifying };
  const value = readable<unknown>(text, () => shownParameter({ type, text }));
  return { ...namedValue(name, value), ...(type === "redacted" && { type }), identifying };
}

export function failureView(failure: Failure): Api.Failure {
  const { step = null, phase = null, lastLine = null, item = null, origin, causes } = failure;
  const { source = null, line = null, raw = null } = origin ?? {};
  return { ...errorView(failure), step, phase, source, line, lastLine, raw, item, causes: causes.map(errorView) };
}

function errorView({ name, message, code, stack }: ErrorRecord): Api.ErrorRecord {
  return { name, message, code: code ?? null, stack: stack ?? null };
}

export function rejectView({ id, step, phase, error, source, line, raw, item }: Reject): Api.Reject {
  return { id, step, phase, error, source, line, raw, item: item === null ? null : JSON.stringify(item) };
}
