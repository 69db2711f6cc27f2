import { setImmediate as nextTurn } from "node:timers/promises";
import type { DatabaseTransaction } from "../database/database-transaction.ts";
import { choosePattern, namesSkips } from "../definition/exit-patterns.ts";
import { allSteps, drawnIds, type FlowGraph, type FlowNode, type StepNode } from "../definition/flow-graph.ts";
import type { Decider, JobStep } from "../definition/flow.ts";
import { parametersSchema } from "../definition/parameters.ts";
import { databasesOf, type Step } from "../definition/step.ts";
import type { Tasklet } from "../definition/tasklet.ts";
import { decodeContext, WorkingContext } from "../domain/execution-context.ts";
import { COMPLETED_WITH_SKIPS } from "../domain/exit-status.ts";
import type { JobExecution } from "../domain/job-execution.ts";
import { PARENT, type JobParameters } from "../domain/job-parameters.ts";
import { JobFailedError, JobInstanceAlreadyCompleteError, JobStoppedError } from "../domain/launch-errors.ts";
import { BatchError } from "../errors/errors.ts";
import { recordOutcome, type FlowOutcome } from "../repository/history/flow-outcomes.ts";
import { loadTrail, type Outcome } from "../repository/launches/trail.ts";
import { loadPlan } from "../repository/partitions/partitions.ts";
import { settled, untilAborted } from "../runtime/awaitable.ts";
import { createLog } from "../secrets/log.ts";
import { checkExitCode } from "../values/option-checks.ts";
import { kindOf, runChunks } from "./chunk/chunk-loop.ts";
import { branchPlace } from "./context-conflicts.ts";
import { databaseScope } from "./database-scope.ts";
import { FlowPath, FlowTrail, type Arrival } from "./flow-trail.ts";
import { adoptProducts } from "./inputs/declared-files.ts";
import { ifOutdated, startingOver } from "./inputs/repeated-steps.ts";
import { checkAgreement } from "./inputs/step-inputs.ts";
import type { JobRun, OuterStep } from "./job-run.ts";
import { LockScope } from "./lock-scope.ts";
import { COMPLETED, resultOf, STOPPED, type Result } from "./result.ts";
import { runStep } from "./step-lifecycle.ts";
import type { StepRun } from "./step-run.ts";
import { runTasklet } from "./tasklet-loop.ts";

/** What a flow inherits from the job and the steps around it. */
interface FlowSettings {
  readonly job: JobRun;
  readonly trail: FlowTrail;
  /** Gives what stores the outcome of a node that has no step execution in this execution's history. */
  readonly record: (node: FlowNode, kind: FlowOutcome["kind"], outcome: Outcome) => (tx: DatabaseTransaction) => void;
  /** The steps that this execution has run. */
  readonly started: Set<string>;
  /** The steps whose outcome this execution has taken from the trail. */
  readonly replayed: Step[];
  /** The steps that say what they make. */
  readonly makers: ReadonlyMap<string, Tasklet>;
  /** What the places of its steps start with. */
  readonly prefix: string;
  readonly signal: AbortSignal;
  /** Whether an `on` or `exitCodes` around it names COMPLETED WITH SKIPS. Only then does a step exit with that code. */
  readonly tellsSkips: boolean;
  /** Those of the step or job around it. */
  readonly locks: LockScope;
  /** The place of the branch that it is in, for each split around it. */
  readonly branches: readonly string[];
}

/** Runs a job's flow from its start. Steps whose outcome is on the instance's trail are passed over. */
export async function runFlow(job: JobRun, graph: FlowGraph, signal: AbortSignal): Promise<Result> {
  const stored = await loadTrail(job.ownership.store, job.ownership.instanceId);
  const trail = new FlowTrail(job.ownership, job.pending, stored, allSteps(graph));
  const tellsSkips = job.job.exitCodes?.[COMPLETED_WITH_SKIPS] !== undefined;
  const started = new Set<string>();
  const making = allSteps(graph).filter(
    (step): step is Tasklet => step.type === "tasklet" && step.options.makes !== undefined,
  );
  const makers = new Map(making.map((each) => [each.name, each]));
  const shared = { job, trail, started, replayed: [], makers, record: recorderOf(job, graph) };
  const result = await walk(graph, { ...shared, prefix: "", signal, tellsSkips, locks: job.locks, branches: [] });
  if (result.status === "COMPLETED" && !job.outer) await checkAgreement(job);
  return result;
}

function recorderOf({ ownership }: JobRun, graph: FlowGraph): FlowSettings["record"] {
  let count = 0;
  return (node, kind, { status, code }) => {
    const name = node.type === "step" ? node.step.name : String(drawnIds(graph).get(node));
    const ordinal = ++count;
    return (tx) => recordOutcome(ownership, tx, { kind, name, status, code, ordinal });
  };
}

async function walk(graph: FlowGraph, settings: FlowSettings): Promise<Result> {
  const { trail } = settings;
  const path = new FlowPath(settings.prefix);
  let node: FlowNode | undefined = graph.start;
  while (node) {
    switch (node.type) {
      case "goTo":
        node = graph.steps.get(node.target);
        break;

      case "stop": {
        const place = path.arriveAt(node.name);
        const isPassed = trail.at(place) !== undefined;
        await settings.job.ownership.transaction(settings.record(node, "stop", isPassed ? COMPLETED : STOPPED));
        if (!isPassed) {
          trail.stopAt(place);
          return STOPPED;
        }
        node = node.next;
        break;
      }

      case "end":
        return { ...COMPLETED, code: node.code ?? path.exitCode(node.explicit, settings.tellsSkips) };

      case "fail":
        return fail(trail, path, node.again, node.code, "and its branch fails the job");

      case "step": {
        const arrival = path.arriveAtStep(node.step);
        const result = await visit(node, arrival, settings);
        if (result.status === "STOPPED" || (result.status === "FAILED" && settings.signal.aborted)) return result;
        const branch = branchFor(node, result);
        path.leave(arrival, result, branch !== undefined);
        if (!branch && result.status === "FAILED") return result;
        if (!branch && !mayGoOn(node, result)) {
          return fail(trail, path, node.step.name, undefined, "which none of its branches catches");
        }
        node = branch ?? node.next;
      }
    }
  }
  return COMPLETED;
}

function fail(
  trail: FlowTrail,
  path: FlowPath,
  again: string | undefined,
  given: string | undefined,
  why: string,
): Result {
  const code = given ?? "FAILED";
  const { arrivals, result } = path.since(again);
  trail.rewind(arrivals);
  // A failure that is replayed from the trail has no error in hand, since an earlier execution stored that.
  if (result && "error" in result) return { ...result, code };
  const step = again === undefined ? "The flow" : `Step "${again}"`;
  const error = new BatchError("FLOW_FAILED", `${step} exited with ${result?.code ?? code}, ${why}.`);
  return { ...resultOf(error, {}), code };
}

/** The step's outcome: from the trail if it is there, and otherwise by running the step. */
async function visit(node: StepNode, arrival: Arrival, around: FlowSettings): Promise<Result> {
  const { job, trail, started } = around;
  const { step, place } = arrival;
  const known = trail.at(place);
  const repeat = known?.status === "COMPLETED" ? await repeatOf(node, arrival, around) : undefined;
  if (known && known.status !== "REOPENED" && known.status !== "CHANGED" && !repeat) {
    if (around.makers.size > 0) await replay(stepsIn(node), around);
    return known;
  }

  // On SQLite a loop of steps may never wait for the event loop, which timeouts, heartbeats and signals need.
  if (started.has(step.name)) await nextTurn();
  if (started.size > 0 && (await job.ownership.isStopRequested())) job.stop();
  if (around.signal.aborted) return resultOf(around.signal.reason, {});
  if (job.stopping.aborted) return STOPPED;
  await repeat?.();
  started.add(step.name);

  const tellsSkips = around.tellsSkips || namesSkips([...node.branches.keys()]);
  const settings = { ...around, prefix: arrival.inside, tellsSkips };
  /** A failure goes on the trail only if a branch takes it. Otherwise a restart resumes the step. */
  const isSettled = (outcome: Outcome): boolean =>
    outcome.status === "COMPLETED" ||
    (outcome.status === "FAILED" && !around.signal.aborted && branchFor(node, outcome) !== undefined);

  if (step.type === "decider" || step.type === "split") {
    let result = await (step.type === "decider" ? runDecider(step, settings) : runSplit(node, settings));
    if (step.type === "split" && isSettled(result)) result = await checkKeys(arrival, result, around);
    // A split that completed is walked again on a restart, for those of its steps that may start again.
    if (step.type === "decider" || result.status === "FAILED") {
      const settle = isSettled(result) ? trail.settle(arrival, result) : undefined;
      const record = around.record(node, step.type, result);
      await job.ownership.transaction((tx) => (settle?.(tx), record(tx)));
    }
    return result;
  }
  const steps = (): Step[] => stepsIn(node);
  const locks = new LockScope(job.ownership, { step: step.name, locks: step.options.locks, steps }, around.locks);
  return runStep(job, {
    locks,
    name: step.name,
    options: step.options,
    databases: databasesOf(step),
    kind: step.type === "chunk" ? kindOf(step) : step.type,
    reopen: known?.status === "REOPENED",
    signal: around.signal,
    tellsSkips,
    isContainer: step.type !== "chunk" && step.type !== "tasklet",
    work: (run) => work(run, node, { ...settings, locks }),
    alongside: (outcome) => {
      const settle = isSettled(outcome) ? trail.settle(arrival, outcome) : undefined;
      return (tx, changes) => {
        settle?.(tx);
        trail.recordKeys(tx, around.branches, [changes]);
      };
    },
  });
}

/** What makes a completed step run again, if it asks to, or if it is or holds one whose files are no longer as it left them. */
async function repeatOf(
  node: StepNode,
  arrival: Arrival,
  { job, trail, started }: FlowSettings,
): Promise<(() => Promise<void>) | undefined> {
  const { step } = node;
  if (started.has(step.name)) return undefined;
  if ("allowStartIfComplete" in step.options && step.options.allowStartIfComplete)
    return async () => trail.startOver(arrival, await startingOver(job, stepsIn(node)));
  if (!trail.isLast(arrival)) return undefined;
  for (const each of stepsIn(node)) {
    const prepare = await ifOutdated(job, each);
    if (prepare) return () => (each === step ? trail.startOver(arrival, prepare) : trail.reenter(arrival));
  }
  return undefined;
}

async function replay(steps: readonly Step[], { job, makers, replayed }: FlowSettings): Promise<void> {
  for (const step of steps) {
    if (step.type === "tasklet" && makers.has(step.name)) await adoptProducts(job, step, replayed);
    replayed.push(step);
  }
}

function stepsIn({ step, inner }: StepNode): Step[] {
  return [step, ...inner.flatMap(allSteps)];
}

async function work(run: StepRun, { step, inner }: StepNode, settings: FlowSettings): Promise<Result> {
  if (step.type === "chunk") return runChunks(run, step);
  if (step.type === "tasklet") return runTasklet(run, step, settings.makers);
  if (step.type === "job") return runNestedJob(run, step, settings);
  if (step.type === "partitioned") {
    // Most jobs have none, and need not load this.
    const { runPartitioned } = await import("./partitions/partitioned-step.ts");
    const result = await runPartitioned(run, step, settings.locks);
    if (settings.branches.length > 0) await recordKeysOfPartitions(run, settings);
    return result;
  }
  return walk(inner[0] as FlowGraph, { ...settings, signal: run.scope.signal });
}

/** A partition's change is none to the step around it, if that was resumed after another branch had set an equal value. */
async function recordKeysOfPartitions({ claim }: StepRun, { job, trail, branches }: FlowSettings): Promise<void> {
  const { ownership } = job;
  const partitions = await loadPlan(ownership.store, claim.checkpoint.key);
  const changes = partitions.flatMap(({ checkpoint }) => checkpoint?.jobContextChanges ?? []);
  await ownership.transaction((tx) => trail.recordKeys(tx, branches, changes));
}

/** The result of a split whose branches have ended, or its failure if two of them have changed one key. */
async function checkKeys(split: Arrival, result: Result, { job, trail }: FlowSettings): Promise<Result> {
  const onConflict = (error: unknown): Promise<Result> => failWithoutExecution(job, split.step.name, error);
  const failed = await trail.checkKeys(split).then(() => undefined, onConflict);
  return failed && result.status !== "FAILED" ? failed : result;
}

/** A decider and a split have no step execution, so their failures are stored with the job's. */
async function failWithoutExecution({ ownership }: JobRun, step: string, error: unknown): Promise<Result> {
  const result = resultOf(error, { step });
  await ownership.transaction((tx) => ownership.recordFailures(tx, result.failures ?? [], null));
  return { ...result, failures: [] };
}

async function runDecider({ name, decide }: Decider, { job: run, signal }: FlowSettings): Promise<Result> {
  const { job, params, ownership, log } = run;
  const scope = {
    params,
    jobContext: new WorkingContext(decodeContext(await ownership.jobContext())),
    signal,
    log: createLog(log, { job: job.name, executionId: ownership.executionId, step: name }),
    dryRun: run.rehearsal !== undefined,
    ...databaseScope(ownership, await ownership.store.business.open(undefined)),
  };
  try {
    return { ...COMPLETED, code: checkExitCode(await untilAborted(decide(scope), signal)) };
  } catch (error) {
    return failWithoutExecution(run, name, error);
  }
}

async function runSplit(node: StepNode, settings: FlowSettings): Promise<Result> {
  const walks: Promise<Result>[] = [];
  for (const [index, graph] of node.inner.entries()) {
    walks.push(walk(graph, { ...settings, branches: [...settings.branches, branchPlace(settings.prefix, index)] }));
    // In a sandbox, one branch would see what another has not committed.
    if (settings.job.rehearsal) await settled(walks.at(-1));
  }
  const results = (await Promise.allSettled(walks)).map((branch) => {
    if (branch.status === "rejected") throw branch.reason;
    return branch.value;
  });
  const failed = results.find(({ status }) => status === "FAILED");
  const stopped = results.find(({ status }) => status === "STOPPED");
  // To take a FAILED branch would close the split for good, with the work of a stopped branch left undone.
  const unfinished = failed && branchFor(node, failed) ? (stopped ?? failed) : (failed ?? stopped);
  const worst = unfinished ?? results.find(({ code }) => code !== COMPLETED.code);
  return { ...(worst ?? COMPLETED), failures: results.flatMap(({ failures = [] }) => failures) };
}

function branchFor({ branches }: StepNode, { status, code }: Outcome): FlowNode | undefined {
  const pattern = choosePattern([...branches.keys()], code, status === "FAILED" || code === "FAILED");
  return pattern === undefined ? undefined : branches.get(pattern);
}

/** Whether the flow goes on after a step that completed with a code which no branch catches. */
function mayGoOn({ branches }: StepNode, { code }: Outcome): boolean {
  return code === "COMPLETED" || code === COMPLETED_WITH_SKIPS || (branches.size === 0 && code !== "FAILED");
}

/** Runs or resumes the job inside a job step, and ends as it does. */
async function runNestedJob({ scope }: StepRun, step: JobStep, settings: FlowSettings): Promise<Result> {
  const { job, tellsSkips, locks, prefix } = settings;
  const hold: OuterStep["hold"] = (changes) => job.pending.hold(prefix, changes);
  const outer = { key: scope.step.key, step, signal: scope.signal, locks, outermost: job.outermost, hold };
  const { params = inherited(step, scope.params) } = step.options;
  const given = typeof params === "function" ? await untilAborted(params(scope), scope.signal) : params;
  const completed = ({ exitStatus }: JobExecution): Result => ({ ...COMPLETED, code: exitStatus.code });
  // A job tells a completion with skips only if it names that code, so it is named here for the flow that asks.
  const nested = tellsSkips ? { ...step.job, exitCodes: { [COMPLETED_WITH_SKIPS]: 0 } } : step.job;
  try {
    return completed(await job.runNested(nested, given, outer));
  } catch (error) {
    if (error instanceof JobInstanceAlreadyCompleteError) {
      const { execution, mayHaveNewInput } = error;
      // The process died between the end of the nested job and that of this step.
      if (execution.parameters[PARENT] === outer.key) return completed(execution);
      if (mayHaveNewInput) throw error;
      scope.log.warn(`Job "${step.job.name}" has done this work in execution ${execution.id}, and is not run again.`);
      return completed(execution);
    }
    if (error instanceof JobStoppedError) return STOPPED;
    if (!(error instanceof JobFailedError)) throw error;
    return { ...resultOf(error, { step: step.name }), code: error.execution.exitStatus.code };
  }
}

function inherited(step: JobStep, outer: JobParameters): JobParameters {
  const declared = parametersSchema(step.job)?.properties;
  return declared ? Object.fromEntries(Object.entries(outer).filter(([name]) => name in declared)) : outer;
}
