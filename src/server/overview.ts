import { declaredSecrets, type Job } from "../definition/job.ts";
import { takesDates } from "../definition/parameter-texts.ts";
import { parametersSchema } from "../definition/parameters.ts";
import { isRunning, RUNNING_STATUSES } from "../domain/batch-status.ts";
import { isSecretName } from "../domain/job-parameters.ts";
import { itemToJson } from "../domain/reject.ts";
import { listOwed } from "../operations/owed.ts";
import { listSchedules } from "../operations/scheduler.ts";
import { searchExecutions } from "../repository/history/execution-search.ts";
import { hasLostOwner, loadExecutionStates, type ExecutionState } from "../repository/history/execution-state.ts";
import { loadOuters } from "../repository/history/nesting.ts";
import { redact } from "../secrets/redact.ts";
import type * as Api from "./api-types.ts";
import { awaitsRestart, summaries } from "./execution-summaries.ts";
import type { Services } from "./routes.ts";
import { runView } from "./step-views.ts";

export const SHOWN = { jobs: 1000, runsOfJob: 20, running: 100, failures: 20, owed: 100 };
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
  const openIds = await openFailures(runningIds);
  const executions = await loadExecutionStates(store, [...new Set([...recentIds, ...runningIds, ...openIds])]);

  const recent = new Map(names.map((name) => [name, [] as Api.Run[]]));
  const isRecent = new Set(recentIds);
  for (const each of executions) if (isRecent.has(each.id)) recent.get(each.job)?.push(runView(each));
  const running = executions.filter((each) => isRunning(each.status) && !hasLostOwner(each));
  const unfinished = executions.filter(awaitsRestart);
  const unfinishedIds = unfinished.map(({ id }) => id);
  const nested = await loadOuters(store, unfinishedIds);
  const failures = unfinished.filter(({ id }) => !nested.has(id));
  const { items: owed } = await owedList(services);
  return {
    failures: await summaries(services, oneOfEachJobFirst(failures).slice(0, SHOWN.failures)),
    hasMoreFailures: failures.length > SHOWN.failures,
    stuckSchedules: (await scheduleList(services)).items.filter(({ error }) => error !== null),
    owed: owed.toSorted((a, b) => Number(b.isOnlyCopy) - Number(a.isOnlyCopy)).slice(0, SHOWN.owed),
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

export async function jobList({ runner }: Services): Promise<Api.Items<Api.RegisteredJob>> {
  const items = await Promise.all([...runner.jobs.values()].map(jobView));
  return { items: items.sort((a, b) => (a.name < b.name ? -1 : 1)) };
}

async function jobView(job: Job): Promise<Api.RegisteredJob> {
  const schema = parametersSchema(job);
  const properties = Object.entries(schema?.properties ?? {});
  const hidden = properties
    .filter(
      ([name, { type = "string" }]) => isSecretName(name) && job.secrets?.[name] !== false && type.includes("string"),
    )
    .map(([name]) => name);
  const dates: string[] = [];
  for (const [name, property] of properties) if (await takesDates(job, name, property)) dates.push(name);
  // A default may have come from the environment, and a form that sent it back with stars in it would be refused.
  const shown = properties.map(([name, { default: value, ...rest }]) => {
    const text = itemToJson(value);
    return [name, hidden.includes(name) || redact(text) !== text ? rest : { ...rest, default: value }] as const;
  });
  const safe: object | null = schema ? { ...schema, properties: Object.fromEntries(shown) } : null;
  return {
    name: job.name,
    restartable: job.restartable !== false,
    dryRun: job.dryRun === true,
    nonIdentifying: job.nonIdentifying ?? [],
    secrets: Object.entries(declaredSecrets(job)).map(([name, variable]) => ({ name, variable })),
    hidden,
    dates,
    schema: safe as Api.RegisteredJob["schema"],
  };
}

export async function scheduleList({ store }: Services): Promise<Api.Items<Api.Schedule>> {
  const schedules = await listSchedules(store);
  const ids = schedules.flatMap(({ last }) => last?.executionId ?? []);
  const states = new Map((await loadExecutionStates(store, ids)).map(({ id, state }) => [id, state]));
  const items = schedules.map(({ missed: _missed, overlap: _overlap, next, last, ...rest }) => ({
    ...rest,
    next: next?.toISOString() ?? null,
    last: last && { ...last, time: last.time.toISOString(), state: states.get(last.executionId) ?? null },
  }));
  return { items };
}

export async function owedList({ store }: Services, executionId?: number): Promise<Api.Items<Api.Owed>> {
  const owed = await listOwed(store, { executionId });
  return { items: owed.map((each) => ({ ...each, since: each.since.toISOString() })) };
}

export async function workerList({ explorer }: Services): Promise<Api.Items<Api.Worker>> {
  const items = (await explorer.workers()).map(
    ({ versions: _versions, busyWithSteps: _steps, startTime, lastSeen, ...rest }) => ({
      ...rest,
      startTime: startTime.toISOString(),
      lastSeen: lastSeen.toISOString(),
    }),
  );
  return { items };
}

export async function lockList({ explorer }: Services): Promise<Api.Items<Api.Lock>> {
  return { items: (await explorer.locks()).map((lock) => ({ ...lock, since: lock.since.toISOString() })) };
}
