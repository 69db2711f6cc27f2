import { isRunning } from "../domain/batch-status.ts";
import type { JobParameter } from "../domain/job-parameters.ts";
import { searchExecutions, type Search } from "../repository/history/execution-search.ts";
import { loadExecutionState, loadExecutionStates, type ExecutionState } from "../repository/history/execution-state.ts";
import { loadParameters } from "../repository/history/executions.ts";
import { UNFINISHED } from "../repository/history/open-failures.ts";
import { loadSamples, samplesOf } from "../repository/history/samples.ts";
import { loadSteps, MAX_STEPS } from "../repository/history/step-history.ts";
import type * as Api from "./api-types.ts";
import type { Services } from "./services.ts";
import { hasLostOwner, progressView, runView } from "./step-views.ts";
import { parameterView } from "./value-views.ts";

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
  return summaryView(services, execution, parameters.get(id), await progressOf(services, execution));
}

export async function summaries(
  services: Services,
  executions: readonly ExecutionState[],
): Promise<Api.ExecutionSummary[]> {
  const parameters = await loadParameters(
    services.store,
    executions.map(({ id }) => id),
  );
  const views: Api.ExecutionSummary[] = [];
  for (const each of executions) {
    views.push(summaryView(services, each, parameters.get(each.id), await progressOf(services, each)));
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
  parameters: readonly JobParameter[] | undefined,
  progress: readonly Api.Progress[],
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
    parameters: (parameters ?? []).map(parameterView),
    owner: owner && { ...owner, lastSeen: owner.lastSeen.toISOString() },
    actions: services.readOnly ? [] : actionsOn(services, execution, parameters ?? []),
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
