import { isRunning } from "../domain/batch-status.ts";
import { describeFailure, type Failure } from "../domain/failure.ts";
import type { FlowDrawing } from "../domain/flow-drawing.ts";
import { placeOf } from "../engine/flow-trail.ts";
import { loadProvisional } from "../repository/checkpoints/provisional-counts.ts";
import { searchExecutions } from "../repository/history/execution-search.ts";
import {
  hasLostOwner,
  loadExecutionState,
  loadExecutionStates,
  type ExecutionState,
} from "../repository/history/execution-state.ts";
import { loadFlow } from "../repository/history/executions.ts";
import { loadOutcomes, type StoredOutcome } from "../repository/history/flow-outcomes.ts";
import { loadNested, type Nested } from "../repository/history/nesting.ts";
import * as history from "../repository/history/step-history.ts";
import type { Store } from "../repository/job-repository.ts";
import { loadTrail } from "../repository/launches/trail.ts";
import { groupBy } from "../values/group-by.ts";
import type * as Api from "./api-types.ts";
import { contextView, failureView, summaries } from "./execution-summaries.ts";
import { wayTaken, type Visit, type VisitsTo } from "./flow-way.ts";
import { partitionFigures } from "./partition-page.ts";
import type { Services } from "./routes.ts";
import { progressView, runView, stepRunView } from "./step-views.ts";

const MAX_ATTEMPTS = 100;
const MAX_FAILURES = 100;
const NO_FLOW: FlowDrawing = { nodes: [], edges: [] };

/** One attempt. Only `attempts`, `rejects`, what is `provisional` and what may be done with it depend on those that came after it. */
export async function executionDetail(services: Services, id: number): Promise<Api.ExecutionDetail> {
  const { store } = services;
  // These come first, so that an execution which is shown as ended and final is shown with all that it stored.
  const execution = await loadExecutionState(store, id);
  const provisional =
    isRunning(execution.status) && !hasLostOwner(execution) ? [] : await loadProvisional(store, execution);
  const { instanceId } = execution;
  const flow = await loadFlow(store, id);
  const namesOf = (kind: string): string[] =>
    flow?.nodes.flatMap((node) => (node.kind === kind ? [node.name] : [])) ?? [];
  const records = await history.loadSteps(store, execution);
  const stepIds = records.map((step) => step.id);
  const contexts = await history.loadContexts(store, id, stepIds);
  const sampled = await history.loadSamples(store, id, history.MAX_STEPS);
  const earlierIds = await searchExecutions(store, { instanceId, before: id }, history.MAX_STEPS);
  const earlierRecords = await history.loadLastRuns(store, instanceId, earlierIds);
  const partitioned = await partitionFigures(store, execution, [...earlierRecords, ...records]);
  const nested = await nestedRuns(store, execution, namesOf("job"), records);
  const steps = records.map((step): Api.Step => {
    const { samples = [], time = null } = history.samplesOf(sampled, step) ?? {};
    const view = stepRunView(step, execution, partitioned.get(step.id));
    return {
      ...view,
      context: contextView(contexts.steps.get(step.id)),
      progress: progressView(view, samples),
      time: time && time.read + time.process + time.write > 0 ? time : null,
      samples: samples.map(([elapsed, read, written, skipped]) => ({ elapsed, read, written, skipped })),
      nestedJob: nested.get(step.id)?.job ?? null,
      nestedExecutionId: nested.get(step.id)?.id ?? null,
    };
  });

  const attempts = await loadExecutionStates(store, await searchExecutions(store, { instanceId }, MAX_ATTEMPTS));
  const earlierSteps = earlierRecords.map((step) => ({
    ...stepRunView(step, execution, partitioned.get(step.id)),
    executionId: step.executionId,
  }));
  const outcomes = await outcomesUpTo(store, execution, namesOf("decider"));
  const visits = [...earlierSteps, ...steps.map((step) => ({ ...step, executionId: id }))];
  const attempt = visitOf(execution);
  const { way, handling } = wayTaken(flow ?? NO_FLOW, attempt, visitsAmong(visits, outcomes, id));
  const failed = attempt.state === "FAILED" ? [...handling, attempt] : [];
  const decisions = outcomes.filter(({ kind, status }) => kind === "decider" && status === "COMPLETED");
  const [summary] = await summaries(services, [execution], async () => steps.flatMap((step) => step.progress ?? []));
  return {
    ...(summary as Api.ExecutionSummary),
    flow: flow ?? null,
    way,
    steps,
    earlierSteps,
    provisional,
    decisions: Object.fromEntries(decisions.map(({ name, code }) => [name, code])),
    attempts: attempts.map((each) => ({ ...runView(each), exitCode: each.exitCode })),
    context: contextView(contexts.job),
    failures: (await history.loadFailures(store, id, MAX_FAILURES)).map(failureView),
    mainFailures: await mainFailures(services, execution, failed, steps),
    rejects: await history.countRejects(store, instanceId),
  };
}

async function nestedRuns(
  store: Store,
  execution: ExecutionState,
  jobSteps: readonly string[],
  steps: readonly history.StepRecord[],
): Promise<Map<number, Nested>> {
  const found: [number, Nested][] = [];
  for (const [name, runs] of groupBy(steps, (step) => step.name)) {
    if (jobSteps.includes(name)) found.push(...(await loadNested(store, execution, name, runs)));
  }
  return new Map(found);
}

/** How the attempt ended, whether or not it has been abandoned since. */
function visitOf({ id, job, state, exitCode, exitMessage }: ExecutionState): Visit {
  const ended = exitCode === "STOPPED" ? "STOPPED" : "FAILED";
  return { name: job, state: state === "ABANDONED" ? ended : state, exitCode, exitMessage, executionId: id };
}

/** Release 0.1.0 kept a decision only on the trail, which does not say what attempt made it. */
async function outcomesUpTo(store: Store, execution: ExecutionState, deciders: string[]): Promise<StoredOutcome[]> {
  const stored = await loadOutcomes(store, execution);
  const unknown = deciders.filter((name) => !stored.some((each) => each.kind === "decider" && each.name === name));
  const { compare } = new Intl.Collator("en", { numeric: true });
  const trail = unknown.length > 0 ? [...(await loadTrail(store, execution.instanceId))] : [];
  trail.sort(([a], [b]) => compare(a, b));
  const old = unknown.flatMap((name): StoredOutcome[] => {
    const isItsPlace = (place: string): boolean => place.replace(/^.*\/|\d+$/gs, "") + "1" === placeOf("", name, 1);
    const [, outcome] = trail.findLast(([place]) => isItsPlace(place)) ?? [];
    if (outcome?.status !== "COMPLETED") return [];
    return [{ kind: "decider", name, status: outcome.status, code: outcome.code, ordinal: 0, executionId: 0 }];
  });
  return [...old, ...stored.filter(({ executionId }) => executionId <= execution.id)];
}

function visitsAmong(steps: readonly Visit[], outcomes: readonly StoredOutcome[], id: number): VisitsTo {
  const toVisit = ({ name, status, code, executionId }: StoredOutcome): Visit => {
    return { name, state: status, exitCode: code, exitMessage: "", executionId };
  };
  // A restart meets each stop anew.
  const stops = outcomes.filter(({ kind, executionId }) => kind === "stop" && executionId === id).map(toVisit);
  const others = outcomes.filter(({ kind }) => kind !== "stop").map(toVisit);
  const byName = groupBy([...steps, ...others], ({ name }) => name);
  return (node) => {
    if (node.kind === "stop") return stops.filter(({ name }) => name === node.id);
    const all = node.kind === "end" || node.kind === "fail" ? [] : (byName.get(node.name) ?? []);
    const own = all.filter(({ executionId }) => executionId === id);
    return own.length > 0 ? own : all.slice(-1);
  };
}

/** The failure that ended each of the `failed` visits. That of a job step gives way to its job's, which have the record. */
async function mainFailures(
  services: Services,
  { id, job }: ExecutionState,
  failed: readonly Visit[],
  steps: readonly Api.Step[],
): Promise<Api.MainFailure[]> {
  const found = new Map<string, readonly Api.MainFailure[]>();
  for (const visit of failed) {
    const { executionId } = visit;
    const failure = failureOf(visit, await history.loadFailures(services.store, executionId, MAX_FAILURES));
    if (!failure) continue;
    const step = executionId === id ? steps.findLast(({ name }) => name === failure.step) : undefined;
    const inner = failure.code === "JOB_FAILED" ? step?.nestedExecutionId : undefined;
    const causes = inner ? (await executionDetail(services, inner)).mainFailures : [];
    const own = { ...failureView(failure), job, executionId };
    found.set(describeFailure(failure), causes.length > 0 ? causes : [own]);
  }
  return [...found.values()].flat();
}

/** An exit message is cut short, so only so much of a failure is looked for in it. */
const QUOTED_LENGTH = 200;

/** An exit message quotes its failure. A partitioned step's also quotes its partition's, which was stored first and has the record. */
function failureOf({ name, exitMessage }: Visit, failures: readonly Failure[]): Failure | undefined {
  return (
    failures.find((failure) => exitMessage.includes(describeFailure(failure).slice(0, QUOTED_LENGTH))) ??
    failures.findLast(({ step }) => step === name) ??
    failures[0]
  );
}
