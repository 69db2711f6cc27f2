import type { Job } from "../definition/job.ts";
import type { JobInstance } from "../domain/job-instance.ts";
import { fromStoredParameters, type JobParameters } from "../domain/job-parameters.ts";
import { sql } from "../domain/sql.ts";
import type { Controls, Environment } from "../engine/launch.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import { findExecutions, loadParameters } from "../repository/history/executions.ts";
import { createLog, type Log } from "../secrets/log.ts";
import { versionOf } from "./job-version.ts";

/** An execution of one of a worker's jobs. */
export interface Assignment {
  readonly job: Job;
  readonly params: JobParameters;
  readonly instance: JobInstance;
}

/** What a worker's three kinds of work share: its repository, its jobs, and the signals that end it. */
export class WorkerContext {
  readonly environment: Environment;
  readonly controls: Controls;
  readonly log: Log;
  /** By the job's name. They are taken at the start, since a deployment may change the files under a running worker. */
  readonly versions: Readonly<Record<string, string>>;
  readonly #jobs: ReadonlyMap<string, Job>;
  readonly #warnings = new Set<string>();

  constructor(environment: Environment, controls: Controls, jobs: readonly Job[]) {
    this.environment = environment;
    this.controls = controls;
    this.log = createLog(environment.log, {});
    this.#jobs = new Map(jobs.map((job) => [job.name, job]));
    this.versions = Object.fromEntries(jobs.map((job) => [job.name, versionOf(job)]));
    const twin = jobs.find((job) => this.#jobs.get(job.name) !== job);
    if (twin) throw new JobDefinitionError(`A worker cannot serve two jobs that are both named "${twin.name}".`);
  }

  /** The job, if this worker has that very version of it. Work that is refused stays there for another worker. */
  job(name: string, version: string | undefined): Job | undefined {
    const [job, own] = [this.#jobs.get(name), this.versions[name]];
    if (job && own === version) return job;
    this.warnOnce(
      `Refusing work of job "${name}", version ${version}: this worker has ${job ? `version ${own}` : "no such job"}.`,
    );
    return undefined;
  }

  /** Logs each message once, since refused work is offered again and again. */
  warnOnce(message: string): void {
    if (!this.#warnings.has(message)) this.log.warn(message);
    this.#warnings.add(message);
  }

  /** An execution's job, parameters and instance. Undefined if it has ended, or this worker lacks that version. */
  async assignment(executionId: number, version: string | undefined): Promise<Assignment | undefined> {
    const { store } = this.environment;
    const [execution] = await findExecutions(store, sql`e.job_execution_id = ${executionId}`, 1);
    const job = execution?.endTime === null ? this.job(execution.instance.jobName, version) : undefined;
    if (!job || !execution) return undefined;
    const stored = (await loadParameters(store, [executionId])).get(executionId) ?? [];
    return { job, params: fromStoredParameters(stored), instance: execution.instance };
  }
}
