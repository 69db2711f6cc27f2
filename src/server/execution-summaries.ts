import { inspect } from "node:util";
import { isRunning } from "../domain/batch-status.ts";
import type { ContextEntries } from "../domain/execution-context.ts";
import type { ErrorRecord, Failure } from "../domain/failure.ts";
import { isSecretName, REPLAY_OF, shownParameter, type JobParameter } from "../domain/job-parameters.ts";
import type { ResourceLock } from "../domain/lock.ts";
import { withoutSecrets } from "../domain/masking.ts";
import { asShown, type Reject } from "../domain/reject.ts";
import { UNDONE } from "../domain/undo.ts";
import { isOfAny } from "../operations/undo/restart.ts";
import { searchExecutions, UNFINISHED, type Search } from "../repository/history/execution-search.ts";
import {
  hasLostOwner,
  loadExecutionState,
  loadExecutionStates,
  type ExecutionState,
} from "../repository/history/execution-state.ts";
import { loadParameters } from "../repository/history/executions.ts";
import { loadOuters, type Outer } from "../repository/history/nesting.ts";
import { loadOwnCounts, loadPartitionedRuns } from "../repository/history/partitioned-runs.ts";
import { loadSamples, loadSteps, MAX_STEPS, samplesOf } from "../repository/history/step-history.ts";
import { listLocks } from "../repository/launches/locks.ts";
import { readable } from "../repository/rows.ts";
import type * as Api from "./api-types.ts";
import type { Services } from "./routes.ts";
import { progressView, runView, stepRunView } from "./step-views.ts";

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
  const [summary] = await summaries(services, [await loadExecutionState(services.store, id)]);
  return summary as Api.ExecutionSummary;
}

/** `progressOf` is for a caller that has read the steps already. */
export async function summaries(
  services: Services,
  executions: readonly ExecutionState[],
  progressOf = (execution: ExecutionState) => loadProgress(services, execution),
): Promise<Api.ExecutionSummary[]> {
  const { store } = services;
  const ids = executions.map(({ id }) => id);
  const allParameters = await loadParameters(store, ids);
  const outers = await loadOuters(store, ids);
  const locks = executions.some(({ status }) => isRunning(status)) ? await listLocks(store) : [];
  const views: Api.ExecutionSummary[] = [];
  for (const execution of executions) {
    const { id, instanceId, job, exitCode, exitMessage, owner, isLatest } = execution;
    const [parameters = [], outer] = [allParameters.get(id), outers.get(id)];
    views.push({
      ...runView(execution),
      instanceId,
      job,
      exitCode,
      exitMessage,
      isLatest,
      progress: await progressOf(execution),
      parameters: parameters.map(parameterView),
      owner: owner && { ...owner, lastSeen: owner.lastSeen.toISOString() },
      waitsFor: hasLostOwner(execution) ? [] : awaitedLocks(id, locks),
      outer: outer ? { job: outer.job, step: outer.step, executionId: outer.executionId } : null,
      actions: services.readOnly
        ? []
        : [
            ...actionsOn(services, execution, parameters, outer),
            ...undoActionsOn(services, execution, parameters, outer),
          ],
    });
  }
  return views;
}

async function loadProgress({ store }: Services, execution: ExecutionState): Promise<Api.Progress[]> {
  if (!isRunning(execution.status)) return [];
  const steps = (await loadSteps(store, execution)).filter(({ status }) => isRunning(status));
  const partitioned = (await loadPartitionedRuns(store, execution)).filter(({ status }) => isRunning(status));
  const counts = await loadOwnCounts(store, execution.instanceId, partitioned);
  const sampled = await loadSamples(store, execution.id, MAX_STEPS);
  return steps.flatMap((step) => {
    const view = stepRunView({ ...step, counts: counts.get(step.id) ?? step.counts }, execution);
    return progressView(view, samplesOf(sampled, step)?.samples) ?? [];
  });
}

function awaitedLocks(id: number, locks: readonly ResourceLock[]): Api.ExecutionSummary["waitsFor"] {
  return locks
    .filter(({ executionId, state }) => executionId === id && state === "waiting")
    .map(({ resource, mode, step }) => {
      const holders = locks.filter(
        (each) => each.resource === resource && each.state === "held" && [mode, each.mode].includes("exclusive"),
      );
      return { resource, step, holders: holders.map(({ job, executionId }) => ({ job, executionId })) };
    });
}

export function awaitsRestart(execution: ExecutionState): boolean {
  return execution.isLatest && (UNFINISHED.includes(execution.status) || hasLostOwner(execution));
}

function actionsOn(
  { runner }: Services,
  execution: ExecutionState,
  parameters: readonly JobParameter[],
  outer: Outer | undefined,
): Api.Action[] {
  if (!awaitsRestart(execution)) return execution.state === "STARTED" || execution.state === "STARTING" ? ["stop"] : [];
  if (goesWith(outer)) return [];
  const job = runner.jobs.get(execution.job);
  const mayRestart =
    isOfAny(runner.jobs, execution.job) &&
    job?.restartable !== false &&
    !parameters.some(({ type }) => type === "redacted");
  return mayRestart ? ["restart", "abandon"] : ["abandon"];
}

/** Whether the record is whole and has not expired, only a preview tells. */
function undoActionsOn(
  { runner }: Services,
  execution: ExecutionState,
  parameters: readonly JobParameter[],
  outer: Outer | undefined,
): Api.Action[] {
  const isAtRest = execution.isLatest && (!isRunning(execution.status) || hasLostOwner(execution));
  const isPart = outer !== undefined && (runner.jobs.get(outer.job)?.undoable !== undefined || goesWith(outer));
  const isReplay = parameters.some(({ name }) => name === REPLAY_OF);
  if (!isAtRest || isPart || isReplay || runner.jobs.get(execution.job)?.undoable === undefined) return [];
  if (execution.exitCode !== UNDONE) return runner.undo ? ["undo"] : [];
  return runner.redo && !parameters.some(({ type }) => type === "redacted") ? ["redo"] : [];
}

/** Whether a nested job is resumed and given up only with the job around it. That ends if a branch has taken its failure. */
export function goesWith(outer: Outer | undefined): outer is Outer {
  return outer !== undefined && outer.status !== "COMPLETED";
}

const WHOLE = { depth: null, maxArrayLength: null, maxStringLength: null, breakLength: 100 };

/** A property named like a password in inspected text, which `redact` would miss since it is in no URL. */
const PASSWORD_PROPERTY = /(passw(?:or)?d'?(?::| =>) )(['"`])(?:\\.|(?!\2)[^\\])*\2/gi;

/** Any stored value, as JavaScript shows it. */
export function valueText(value: unknown): string {
  if (typeof value === "string" || typeof value === "bigint") return String(value);
  return inspect(withoutSecrets(value), WHOLE).replace(PASSWORD_PROPERTY, "$1'***'");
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

export function rejectView(reject: Reject): Api.Reject {
  const { id, step, phase, error, source, line, raw, item, replay: last } = asShown(reject);
  const replay = last
    ? { state: last.state, executionId: last.executionId, error: last.error, corrected: last.corrected }
    : null;
  return { id, step, phase, error, source, line, raw, item: item === null ? null : JSON.stringify(item), replay };
}
