import {
  exitCode,
  job,
  JobExecutionError,
  step,
  tasklet,
  ValidationError,
  type ChunkStepOptions,
  type JobOptions,
  type Steps,
  type TaskletOptions,
} from "batchwright";
import { insertItems, numbers, testBatch } from "../support/batch.ts";
import type { Dialect } from "../support/databases.ts";

/** A repository, with steps that follow a script and a launch that tells what they did. */
export async function testFlows(dialect: Dialect) {
  const batch = await testBatch(dialect);
  const calls: string[] = [];

  /** A tasklet that gives each exit code of `script` in turn and then completes. At `!` it throws. */
  const does = (name: string, script: readonly string[] = [], options?: TaskletOptions) => {
    const rest = [...script];
    const run = () => {
      const code = rest.shift() ?? "COMPLETED";
      calls.push(code === "!" ? `${name}!` : name);
      if (code === "!") throw new Error(`${name} fails.`);
      return exitCode(code);
    };
    return tasklet(name, run, options);
  };

  /** Launches a job, and resolves to its status, an exit code of its own, and the calls: `FAILED: a b!`. */
  const play = async (steps: Steps, options: Omit<JobOptions, "steps"> = {}) => {
    const { status, exitStatus } = await batch.launcher.run(job("j", { ...options, steps })).catch((error: unknown) => {
      if (error instanceof JobExecutionError && /^JOB_(FAILED|STOPPED)$/.test(error.code)) return error.execution;
      throw error;
    });
    return `${status}${exitStatus.code === status ? "" : ` (${exitStatus.code})`}: ${calls.splice(0).join(" ")}`.trim();
  };

  return { ...batch, does, play };
}

/** Writes 1 to 4 in chunks of two. It skips the item `skips`, and fails on each item of `failsOn` once, in turn. */
export function loads(name: string, { skips = 0, failsOn = [] as number[] } = {}, options: ChunkStepOptions = {}) {
  return step(name, { chunkSize: 2, skip: { limit: 10 }, ...options })
    .read(numbers(4))
    .process(async (n) => {
      if (n === failsOn[0]) throw new Error(`${failsOn.shift()} fails.`);
      if (n === skips) throw new ValidationError("Skipped.");
      return n;
    })
    .write(insertItems);
}
