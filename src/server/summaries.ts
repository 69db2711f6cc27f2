import { isRunning, RUNNING_STATUSES, type BatchStatus } from "../domain/batch-status.ts";
import type { JobParameter } from "../domain/job-parameters.ts";
import { searchExecutions, type Search } from "../repository/execution-search.ts";
import { loadParameters } from "../repository/executions.ts";
import { loadSamples, samplesOf } from "../repository/samples.ts";
import { loadStanding, loadStandings, unresumed, type Standing } from "../repository/standings.ts";
import { loadSteps, MAX_STEPS } from "../repository/step-history.ts";
import type * as Api from "./api-types.ts";
import type { Services } from "./services.ts";
import { hasLostOwner, progressView, runView } from "./step-views.ts";
import { parameterView } from "./values.ts";

const UNFINISHED: readonly BatchStatus[] = ["FAILED", "STOPPED", "UNKNOWN"];

const OVERVIEW = {
  jobs: 1000,
  runsOfJob: 20,
  running: 100,
  failures: 20,
  /** How many of the newest unfinished executions are looked at, besides those among each job's recent runs. */
  failuresSearched: 200,
};

export async function executionPage(
  services: Services,
  search: Search,
  limit: number,
): Promise<Api.Page<Api.ExecutionSummary>> {
  const ids = await searchExecutions(services.store, search, limit + 1);
  const items = await summaries(services, await loadStandings(services.store, ids.slice(0, limit)));
  return { items, next: ids.length > limit ? (ids[limit - 1] ?? null) : null };
}

export async function summaryOf(services: Services, id: number): Promise<Api.ExecutionSummary> {
  const standing = await loadStanding(services.store, id);
  const parameters = await loadParameters(services.store, [id]);
  return summaryView(services, standing, parameters.get(id), await progressOf(services, standing));
}

export async function overview(services: Services): Promise<Api.Overview> {
  const { store, explorer, runner } = services;
  const stored = await explorer.jobs({ limit: OVERVIEW.jobs });
  const names = [...new Set([...runner.jobs.keys(), ...stored.items])].sort();
  const recentIds: number[] = [];
  // One job at a time, so that an overview of many takes one connection.
  for (const job of names) recentIds.push(...(await searchExecutions(store, { job }, OVERVIEW.runsOfJob)));
  const runningIds = await searchExecutions(store, { status: RUNNING_STATUSES }, OVERVIEW.running);
  const failedIds = await searchExecutions(store, { status: UNFINISHED }, OVERVIEW.failuresSearched);
  const openIds = await unresumed(store, failedIds, OVERVIEW.failures);
  const standings = await loadStandings(store, [...new Set([...recentIds, ...runningIds, ...openIds])]);

  const recent = new Map(names.map((name) => [name, [] as Api.Run[]]));
  const isRecent = new Set(recentIds);
  for (const each of standings) if (isRecent.has(each.id)) recent.get(each.job)?.push(runView(each));
  const running = standings.filter((each) => isRunning(each.status) && !hasLostOwner(each));
  return {
    failures: await summaries(services, standings.filter(awaitsRestart).slice(0, OVERVIEW.failures)),
    running: await summaries(services, running.slice(0, OVERVIEW.running)),
    jobs: [...recent].map(([name, runs]) => ({ name, registered: runner.jobs.has(name), recent: runs })),
  };
}

async function summaries(services: Services, standings: readonly Standing[]): Promise<Api.ExecutionSummary[]> {
  const parameters = await loadParameters(
    services.store,
    standings.map(({ id }) => id),
  );
  const views: Api.ExecutionSummary[] = [];
  for (const each of standings) {
    views.push(summaryView(services, each, parameters.get(each.id), await progressOf(services, each)));
  }
  return views;
}

async function progressOf({ store }: Services, execution: Standing): Promise<Api.Progress[]> {
  if (!isRunning(execution.status)) return [];
  const steps = (await loadSteps(store, execution)).filter(({ status }) => isRunning(status));
  const sampled = await loadSamples(store, execution.id, MAX_STEPS);
  return steps.flatMap((step) => progressView(step, execution, samplesOf(sampled, step)?.samples) ?? []);
}

export function summaryView(
  services: Services,
  standing: Standing,
  parameters: readonly JobParameter[] | undefined,
  progress: readonly Api.Progress[],
): Api.ExecutionSummary {
  const { instanceId, job, exitCode, exitMessage, owner, isLatest } = standing;
  return {
    ...runView(standing),
    instanceId,
    job,
    exitCode,
    exitMessage,
    progress,
    isLatest,
    parameters: (parameters ?? []).map(parameterView),
    owner: owner && { ...owner, lastSeen: owner.lastSeen.toISOString() },
    actions: services.readOnly ? [] : actionsOn(services, standing, parameters ?? []),
  };
}

function awaitsRestart(standing: Standing): boolean {
  return standing.isLatest && (UNFINISHED.includes(standing.status) || hasLostOwner(standing));
}

function actionsOn({ runner }: Services, standing: Standing, parameters: readonly JobParameter[]): Api.Action[] {
  if (!awaitsRestart(standing)) return standing.state === "STARTED" || standing.state === "STARTING" ? ["stop"] : [];
  const job = runner.jobs.get(standing.job);
  const mayRestart = job && job.restartable !== false && !parameters.some(({ type }) => type === "redacted");
  return mayRestart ? ["restart", "abandon"] : ["abandon"];
}
