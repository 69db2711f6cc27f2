import type { JobParameters } from "../domain/job-parameters.ts";
import type { PlannedPartition } from "../domain/partition.ts";
import { BatchError, codeOf, JobDefinitionError } from "../errors/errors.ts";
import { isBundled, UNBUNDLE } from "../runtime/own-package.ts";
import { currentCodeAt } from "./code-version.ts";
import { allSteps, planJob } from "./flow-graph.ts";
import { firstHeldJob, importJobModule, jobsAmong, moduleFile } from "./job-module.ts";
import type { Job } from "./job.ts";
import { stepOf } from "./partitioned.ts";
import type { Step } from "./step.ts";

/** All that another thread or process needs to build a step again. It is plain data. */
export interface StepAddress {
  /** The URL of the module that exports the job. */
  readonly module: string | undefined;
  readonly job: string;
  readonly params: JobParameters;
  /** For a partition, the partitioned step. */
  readonly step: string;
  readonly partition?: PlannedPartition | undefined;
}

/** The path of the job's module. Refuses a job that does not say where it is. */
function modulePath({ module, job, step }: StepAddress): string {
  const path = moduleFile(module);
  if (path) return path;
  throw new JobDefinitionError(
    `Step "${step}" runs in other threads, which must load job "${job}". Export it, and give it module: import.meta.url.`,
  );
}

/** Why a step must do without the threads that it asks for, if it must. Refuses a job that threads could not load. */
export function threadsRefusal(address: StepAddress): string | undefined {
  if (isBundled()) return `Batchwright is inside a bundle, so step "${address.step}" runs without threads. ${UNBUNDLE}`;
  modulePath(address);
  return undefined;
}

const OTHER_CODE = "OTHER_CODE";

/** Whether a thread has refused its work in {@link importJob}. The job's own thread still has the right code. */
export function isOtherCode(error: unknown): boolean {
  return codeOf(error) === OTHER_CODE;
}

/** Imports the job of an address, and refuses it unless its files are the `code` that the sender has loaded. */
export async function importJob(address: StepAddress, code: string | undefined): Promise<Job> {
  const path = modulePath(address);
  const verify = (): void => {
    if (code !== undefined && code === currentCodeAt(path)) return;
    const cause = `The files of job "${address.job}" have changed since this process loaded them`;
    throw new BatchError(
      OTHER_CODE,
      `${cause}, so step "${address.step}" runs without threads. A new process has them again.`,
    );
  };
  // Before, so that no other code runs, and after, since a deployment may come between.
  verify();
  return loadJob(path, address).finally(verify);
}

/** If the module launches the job as it loads, the job is taken from the held launch. */
async function loadJob(path: string, address: StepAddress): Promise<Job> {
  const importing = importJobModule(path).then(jobsAmong);
  const found = await Promise.race([importing, firstHeldJob() ?? importing]);
  const job = [found].flat().find(({ name }) => name === address.job);
  if (job) return { ...job, module: address.module };
  if (!Array.isArray(found)) {
    throw new JobDefinitionError(
      `${path} launches job "${found.name}" as it loads, so other threads cannot get at job "${address.job}". ` +
        "Define that job in a module of its own.",
    );
  }
  throw new JobDefinitionError(`${path} must export job "${address.job}", so that other threads can load it.`);
}

/** Builds the step at an address. */
export function stepAt(job: Job, { params, step: name, partition }: Omit<StepAddress, "module" | "job">): Step {
  const step = allSteps(planJob(job, params)).find((each) => each.name === name);
  if (step && !partition) return step;
  if (step?.type === "partitioned" && partition) return stepOf(step, partition);
  throw new JobDefinitionError(
    `Job "${job.name}" has no step "${name}" here. Its steps must depend on its parameters alone.`,
  );
}
