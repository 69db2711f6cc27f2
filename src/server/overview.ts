import { isRunning, RUNNING_STATUSES } from "../domain/batch-status.ts";
import { searchExecutions } from "../repository/history/execution-search.ts";
import { loadExecutionStates, type ExecutionState } from "../repository/history/execution-state.ts";
import type * as Api from "./api-types.ts";
import { awaitsRestart, summaries } from "./execution-summaries.ts";
import { scheduleList } from "./lists.ts";
import type { Services } from "./services.ts";
import { hasLostOwner, runView } from "./step-views.ts";

export const SHOWN = { jobs: 1000, runsOfJob: 20, running: 100, failures: 20 };
/** More running executions are searched than are shown, since some may turn out to have crashed. */
const RUNNING_SEARCHED = 2000;

export async function overview(services: Services): Promise<Api.Overview> {
  const { store, explorer, runner, openFailures } = services;
  const stored = await explorer.jobs({ limit: SHOWN.jobs });
  const names = [...new Set([...runner.jobs.keys(), ...stored.items])].sort();
  const recentIds: number[] = [];
  // One job at a time, so that an overview of many takes one connection.
  for (const job of names) recentIds.push(...(await searchExecutions(store, { job }, SHOWN.runsOfJob)));
  const runningIds = await searchExecutions(store, { status: RUNNING_STATUSES }, RUNNING_SEARCHED);
  const openIds = await openFailures.find(runningIds);
  const executions = await loadExecutionStates(store, [...new Set([...recentIds, ...runningIds, ...openIds])]);

  const recent = new Map(names.map((name) => [name, [] as Api.Run[]]));
  const isRecent = new Set(recentIds);
  for (const each of executions) if (isRecent.has(each.id)) recent.get(each.job)?.push(runView(each));
  const running = executions.filter((each) => isRunning(each.status) && !hasLostOwner(each));
  const failures = executions.filter(awaitsRestart);
  return {
    failures: await summaries(services, oneOfEachJobFirst(failures).slice(0, SHOWN.failures)),
    hasMoreFailures: failures.length > SHOWN.failures,
    stuckSchedules: (await scheduleList(services)).items.filter(({ error }) => error !== null),
    running: await summaries(services, running.slice(0, SHOWN.running)),
    jobs: [...recent].map(([name, runs]) => ({ name, registered: runner.jobs.has(name), recent: runs })),
  };
}

/** Puts each job's newest failure first, so that a job which fails every minute does not crowd out the others. */
function oneOfEachJobFirst(newestFirst: readonly ExecutionState[]): ExecutionState[] {
  const newest = new Map(newestFirst.toReversed().map((each) => [each.job, each]));
  const rank = (each: ExecutionState): number => Number(newest.get(each.job) !== each);
  return newestFirst.toSorted((a, b) => rank(a) - rank(b));
}
