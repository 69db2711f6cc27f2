import { PARENT } from "../domain/job-parameters.ts";
import { placeOf } from "../engine/flow-trail.ts";
import { searchExecutions } from "../repository/history/execution-search.ts";
import { loadExecutionState, loadExecutionStates } from "../repository/history/execution-state.ts";
import { loadFlow, loadParameters } from "../repository/history/executions.ts";
import * as history from "../repository/history/step-history.ts";
import type { Store } from "../repository/job-repository.ts";
import { loadTrail } from "../repository/launches/trail.ts";
import { listPartitions, type PartitionSelection } from "../repository/partitions/partitions.ts";
import type * as Api from "./api-types.ts";
import {
  contextView,
  failureView,
  progressView,
  runView,
  stepRunView,
  stepTimes,
  summaryView,
  valueText,
} from "./execution-summaries.ts";
import type { Services } from "./routes.ts";

const MAX_ATTEMPTS = 100;
const MAX_FAILURES = 100;

export async function executionDetail(services: Services, id: number): Promise<Api.ExecutionDetail> {
  const { store } = services;
  // This comes first, so that an execution which is shown as ended is shown with all that it stored.
  const execution = await loadExecutionState(store, id);
  const { instanceId } = execution;
  const flow = await loadFlow(store, id);
  const records = await history.loadSteps(store, execution);
  const stepIds = records.map((step) => step.id);
  const contexts = await history.loadContexts(store, id, stepIds);
  const sampled = await history.loadSamples(store, id, history.MAX_STEPS);
  const tallies = await history.tallyPartitions(store, instanceId);
  const namesOf = (kind: string): string[] =>
    flow?.nodes.flatMap((node) => (node.kind === kind ? [node.name] : [])) ?? [];
  const nested = await nestedExecutions(store, instanceId, namesOf("job"), records);
  const steps = records.map((step): Api.Step => {
    const { samples = [], time = null } = history.samplesOf(sampled, step) ?? {};
    return {
      ...stepRunView(step, execution),
      exitMessage: step.exitMessage,
      context: contextView(contexts.steps.get(step.id)),
      progress: progressView(step, execution, samples),
      time: time && time.read + time.process + time.write > 0 ? time : null,
      samples: samples.map(([elapsed, read, written, skipped]) => ({ elapsed, read, written, skipped })),
      partitions: tallies.get(step.name) ?? null,
      nestedExecutionId: nested.get(step.id) ?? null,
    };
  });

  const attempts = await loadExecutionStates(store, await searchExecutions(store, { instanceId }, MAX_ATTEMPTS));
  const earlierIds = await searchExecutions(store, { instanceId, before: id }, history.MAX_STEPS);
  const earlier = await history.loadLastRuns(store, instanceId, earlierIds);
  const parameters = (await loadParameters(store, [id])).get(id);
  const progress = steps.flatMap((step) => step.progress ?? []);
  return {
    ...summaryView(services, execution, progress, parameters),
    flow: flow ?? null,
    steps,
    earlierSteps: earlier.map((step) => ({ ...stepRunView(step, execution), executionId: step.executionId })),
    decisions: await decisionsOf(store, instanceId, namesOf("decider")),
    attempts: attempts.map((attempt) => ({ ...runView(attempt), exitCode: attempt.exitCode })),
    context: contextView(contexts.job),
    failures: (await history.loadFailures(store, id, MAX_FAILURES)).map(failureView),
    rejects: await history.countRejects(store, instanceId),
  };
}

/** For the last run of each step that runs a job, by its id, the execution that it started. */
async function nestedExecutions(
  store: Store,
  instanceId: number,
  jobSteps: readonly string[],
  steps: readonly history.StepRecord[],
): Promise<Map<number, number | undefined>> {
  const found = new Map<number, number | undefined>();
  for (const name of jobSteps) {
    const step = steps.findLast((each) => each.name === name);
    const key = step && (await history.lastVisitKey(store, instanceId, name));
    if (!step || key === undefined) continue;
    const to = step.endTime ? new Date(step.endTime.getTime() + 1) : undefined;
    found.set(step.id, (await searchExecutions(store, { parameters: { [PARENT]: key }, to }, 1))[0]);
  }
  return found;
}

async function decisionsOf(store: Store, instanceId: number, deciders: string[]): Promise<Record<string, string>> {
  if (deciders.length === 0) return {};
  const { compare } = new Intl.Collator("en", { numeric: true });
  const trail = [...(await loadTrail(store, instanceId))].sort(([a], [b]) => compare(a, b));
  return Object.fromEntries(
    deciders.flatMap((name) => {
      const isItsPlace = (place: string): boolean => place.replace(/^.*\/|\d+$/gs, "") + "1" === placeOf("", name, 1);
      const [, outcome] = trail.findLast(([place]) => isItsPlace(place)) ?? [];
      return outcome?.status === "COMPLETED" ? [[name, outcome.code]] : [];
    }),
  );
}

export async function partitionPage(
  { store }: Services,
  id: number,
  query: Omit<PartitionSelection, "page"> & { readonly cursor?: number; readonly limit: number },
): Promise<Api.Page<Api.Partition>> {
  const { cursor: offset = 0, limit, ...filter } = query;
  const execution = await loadExecutionState(store, id);
  const found = await listPartitions(store, execution.instanceId, { ...filter, page: { offset, limit: limit + 1 } });
  const page = found.slice(0, limit);
  const names = page.map(({ stepName }) => stepName);
  const runs = await history.loadNamedRuns(store, id, names);
  const byName = new Map(runs.map((run) => [run.name, stepTimes(run, execution)]));
  const items = page.map(({ step, name, number, status, values, owner, totals, stepName }) => {
    return { step, name, number, status, values: valueText(values), owner, totals, run: byName.get(stepName) ?? null };
  });
  return { items, next: found.length > limit ? offset + limit : null };
}
