import type { JobParameters } from "../domain/job-parameters.ts";
import type { PlannedPartition } from "../domain/partition.ts";
import { JobDefinitionError } from "../errors/errors.ts";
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
export function modulePath({ module, job, step }: StepAddress): string {
  const path = moduleFile(module);
  if (path) return path;
  throw new JobDefinitionError(
    `Step "${step}" runs in other threads, which must load job "${job}". Export it, and give it module: import.meta.url.`,
  );
}

/** Imports the job of an address. If the module launches that job as it loads, the job is taken from the held launch. */
export async function importJob(address: StepAddress): Promise<Job> {
  const path = modulePath(address);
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
