import type { ChunkStep, Stage } from "../../definition/chunk-step.ts";
import { allSteps } from "../../definition/flow-graph.ts";
import type { Job } from "../../definition/job.ts";
import type { JobListener } from "../../definition/listeners.ts";
import type { Locks } from "../../definition/step.ts";
import { decodeContext, type ExecutionContext } from "../../domain/execution-context.ts";
import { COMPLETED_WITH_SKIPS } from "../../domain/exit-status.ts";
import { PARENT, REPLAY_NUMBER, REPLAY_OF } from "../../domain/job-parameters.ts";
import { eachOfSeveral, Several } from "../../item/item-processor.ts";
import { checkpointKey, lastCheckpoint } from "../../repository/checkpoints/checkpoint.ts";
import type { Store } from "../../repository/job-repository.ts";
import { lockInstance } from "../../repository/launches/control.ts";
import { loadJobContext } from "../../repository/launches/ownership.ts";
import {
  completedExecution,
  replaysOf,
  setReplayInstance,
  stepsOfReplay,
  type ReplayKey,
} from "../../repository/replays.ts";
import { revealAll } from "../../secrets/references.ts";
import type { LaunchParameters } from "../launch-parameters.ts";
import { loadOriginal, stepFinder, stepsAround, type Original, type RejectingStep } from "./original.ts";
import { replayReader } from "./replay-reader.ts";

/** A replay that has left rejects open tells the shell so. */
export const REPLAY_EXIT_CODES = { [COMPLETED_WITH_SKIPS]: 1 };

/** The launch of a replay that has been planned: a job of the steps that have its rejects, each with those as its input. */
export async function replayLaunch(
  store: Store,
  given: Job,
  replay: ReplayKey,
): Promise<LaunchParameters & { job: Job }> {
  const original = await loadOriginal(store, given, replay.originalId);
  const find = await stepFinder(store, original);
  const planned = (await stepsOfReplay(store, replay)).map(({ name, units }) => ({ rejecting: find(name), units }));
  const { schedules: _schedules, inbox: _inbox, restartable: _restartable, ...kept } = original.job;
  const { [PARENT]: _parent, ...params } = original.params;
  const steps = planned.map(({ rejecting }) => rejecting);
  const job: Job = {
    ...kept,
    exitCodes: REPLAY_EXIT_CODES,
    locks: locksFor(
      original,
      steps.map(({ inFlow }) => inFlow.name),
    ),
    listeners: [resuming(store, original, replay, steps), ...(kept.listeners ?? [])],
    steps: planned.map(({ rejecting, units }) => ({
      ...forReplay(rejecting),
      reader: replayReader(store, replay, rejecting, units),
    })),
  };
  const key = checkpointKey("replay", store.id, replay.originalId, replay.number);
  return {
    job,
    params: { ...params, [REPLAY_OF]: replay.originalId, [REPLAY_NUMBER]: replay.number },
    givenKey: key,
    resumes: key,
    async onStart(tx, instanceId) {
      await lockInstance(store, tx, replay.originalId);
      await completedExecution(store, tx, replay.originalId);
      tx.defer(setReplayInstance(store, replay, instanceId));
    },
  };
}

/** The step in this thread, without its flow. Any error of a record's own leaves that record open. */
function forReplay({ name, step }: RejectingStep): ChunkStep {
  const {
    on: _on,
    startLimit: _limit,
    allowStartIfComplete: _again,
    failIfEmpty: _failIfEmpty,
    threads: _threads,
    workers: _workers,
    locks: _locks,
    ...options
  } = step.options;
  return {
    ...step,
    name,
    options: { ...options, skip: { limit: Infinity, on: () => true } },
    stages: step.stages.map(ofUnits),
    expands: true,
  };
}

/** A unit may hold several items, which a stage of the step's own expects only after a `flatMap`. */
function ofUnits(stage: Stage): Stage {
  if (stage.each === "chunk") return stage;
  const several = eachOfSeveral(stage.process);
  return {
    each: "item",
    process: (value, scope) => (value instanceof Several ? several : stage.process)(value, scope),
  };
}

/** All that was held while the steps ran. */
function locksFor({ job, params, graph, outer }: Original, names: readonly string[]): Locks {
  const steps = allSteps(graph).filter(({ name }) => names.includes(name));
  const all = [
    typeof job.locks === "function" ? job.locks(params) : job.locks,
    ...steps
      .flatMap((step) => [...stepsAround(graph, step.name), step])
      .map(({ options }) => ("locks" in options ? options.locks : undefined)),
    outer && locksFor(outer.original, [outer.step]),
  ];
  const exclusive = [...new Set(all.flatMap((each) => each?.exclusive ?? []))];
  const shared = [...new Set(all.flatMap((each) => each?.shared ?? []))].filter((name) => !exclusive.includes(name));
  const timeout = all.find((each) => each?.timeout)?.timeout;
  return { exclusive, shared, ...(timeout && { timeout }) };
}

/** Marks a context that has been filled for the replay of this number. */
const FILLED = "batchwright.replay";

/** Has each step go on where it left off, in the original or in the last replay: with those contexts, and as that partition. */
function resuming(store: Store, original: Original, replay: ReplayKey, steps: readonly RejectingStep[]): JobListener {
  const fill = async (context: ExecutionContext, stored: () => Promise<string | undefined>): Promise<void> => {
    if (context.get(FILLED) === replay.number) return;
    const text = await stored();
    for (const [key, value] of text ? decodeContext(revealAll(text, "The context")) : []) context.set(key, value);
    context.set(FILLED, replay.number);
  };
  return {
    async beforeStep({ step, context, jobContext }) {
      const { partition, inFlow } = steps.find(({ name }) => name === step.name) as RejectingStep;
      if (partition)
        Object.assign(step, {
          partition,
          parent: inFlow.name,
          parentKey: `${store.id} ${step.instanceId} ${inFlow.name}`,
        });
      const earlier = (await replaysOf(store, store.database, replay.originalId)).filter(
        ({ status }) => status === "COMPLETED",
      );
      await fill(jobContext, () => loadJobContext(store, earlier.at(-1)?.executionId ?? original.executionId));
      await fill(context, async () => {
        for (const { instanceId } of [original, ...earlier].reverse()) {
          const checkpoint = await lastCheckpoint(store, store.database, instanceId ?? 0, step.name);
          if (checkpoint) return checkpoint.context;
        }
        return undefined;
      });
    },
  };
}
