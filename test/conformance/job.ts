import { setTimeout as sleep } from "node:timers/promises";
import {
  decider,
  exitCode,
  flow,
  job,
  jobStep,
  partitioned,
  repeat,
  split,
  tasklet,
  type Job,
  type JobListener,
  type JobParameters,
  type Step,
  type StepListener,
  type StepOptions,
} from "batchwright";
import { z } from "zod";
import { chunkStep } from "./chunk-step.ts";
import { flowOf, type Branches } from "./graph.ts";
import type { GivenJob, GivenStep, GivenTasklet, Listened } from "./scenario.ts";
import type { Stage } from "./stage.ts";

/** The Batchwright job that a scenario's job stands for, in one launch. */
export function jobOf(name: string, given: GivenJob, stage: Stage): Job<JobParameters> {
  const { requiredParams, restartable } = given;
  const required = requiredParams?.map((key) => [key, z.custom((value) => value !== undefined, "is required")]);
  return job<JobParameters, JobParameters>(name, {
    params: required && z.looseObject(Object.fromEntries(required)),
    nonIdentifying: stage.nonIdentifying,
    restartable,
    listeners: listenersOf(given, (prefix) => ({
      beforeJob: ({ status }) => stage.listenerCalls.push(`${prefix}beforeJob ${status}`),
      afterJob: ({ status, exitStatus }) => stage.listenerCalls.push(`${prefix}afterJob ${status}/${exitStatus.code}`),
    })),
    steps: flowOf(given, (step, on) => stepOf(step, on, stage)),
  });
}

function stepOf(given: GivenStep, on: Branches, stage: Stage, delay = 0): Step {
  const { name, startLimit, allowStartIfComplete } = given;
  const listeners = [...(delay > 0 ? [{ beforeStep: () => sleep(delay) }] : []), ...stepListeners(given, stage)];
  const options = { on, startLimit, allowStartIfComplete, listeners };
  switch (given.type) {
    case "chunk":
      return chunkStep(given, options, stage);
    case "tasklet":
      return taskletOf(given, options, stage);
    case "decider":
      return decider(name, () => given.returns[stage.use(given)] ?? given.returns.at(-1) ?? "", { on });
    case "flow":
      return flow(
        name,
        flowOf(given, (step, inner) => stepOf(step, inner, stage)),
        options,
      );
    case "job":
      return jobStep(name, jobOf(`${name}-job`, given.job, stage), { ...options, params: ({ params }) => params });
    case "split": {
      const branches = given.branches.map((steps, branch) =>
        steps.map((step, index) => stepOf(step, {}, stage, index === 0 ? branch * (given.staggerMs ?? 0) : 0)),
      );
      return split(name, branches, { on });
    }
    case "partition":
      return partitioned(name, {
        ...options,
        by: () => Object.fromEntries(given.ranges.map((range, index) => [`p${index}`, range])),
        step: ([first, last]) => chunkStep({ ...given.worker, items: last }, {}, stage, first),
      });
    default:
      throw new Error(`The runner knows no step of type "${(given as GivenStep).type}".`);
  }
}

function taskletOf(given: GivenTasklet, options: StepOptions, stage: Stage) {
  let calls = 0;
  return tasklet(
    given.name,
    async ({ context, jobContext, step }) => {
      stage.listenerCalls.push(`TASKLET ${given.name}`);
      for (const [key, value] of Object.entries(given.putInStepContext ?? {})) context.set(key, value);
      for (const [key, value] of Object.entries(given.putInJobContext ?? {})) jobContext.set(key, value);
      if (given.requestStopOnLaunches?.includes(stage.launch)) await stage.stop("operator", step.executionId);
      if (given.failOnLaunches?.includes(stage.launch)) throw new Error(`Launch ${stage.launch} fails here.`);
      if (++calls % (given.iterations ?? 1) !== 0) return repeat();
      return given.exitCode === undefined ? undefined : exitCode(given.exitCode);
    },
    options,
  );
}

function stepListeners(given: GivenStep, stage: Stage): StepListener[] {
  const { name, promote = [], afterStepExitCode } = given;
  const concluding: StepListener = {
    afterStep({ exitStatus }, { context, jobContext }) {
      const promoted = exitStatus.code === "COMPLETED" ? promote.filter((key) => context.has(key)) : [];
      for (const key of promoted) jobContext.set(key, context.get(key));
      return afterStepExitCode === undefined ? undefined : exitCode(afterStepExitCode);
    },
  };
  const recording = listenersOf(given, (prefix) => ({
    beforeStep: () => stage.listenerCalls.push(`${prefix}beforeStep ${name}`),
    afterStep: ({ status, exitStatus }) =>
      stage.listenerCalls.push(`${prefix}afterStep ${name} ${status}/${exitStatus.code}`),
  }));
  return [concluding, ...recording];
}

function listenersOf({ listeners, listenerThrowsIn }: Listened, recorder: (prefix: string) => JobListener) {
  const recorders = listeners?.map((name) => recorder(`${name}.`)) ?? [recorder("")];
  if (listenerThrowsIn === undefined) return recorders;
  // Spring Batch has a skip hook for each phase, where Batchwright has one that is told the phase.
  const phase = /^onSkipIn(\w+)$/.exec(listenerThrowsIn)?.[1]?.toLowerCase();
  const thrower = {
    [phase ? "onSkip" : listenerThrowsIn](event: { phase?: string }) {
      if (!phase || event.phase === phase) throw new Error(`The listener throws in ${listenerThrowsIn}.`);
    },
  };
  // It is called last, so that the recorders have seen the event.
  return listenerThrowsIn.startsWith("before") ? [...recorders, thrower] : [thrower, ...recorders];
}
