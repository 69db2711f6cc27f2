import { randomBytes } from "node:crypto";
import { versionOf } from "../definition/code-version.ts";
import type { Job } from "../definition/job.ts";
import { fromStoredParameters } from "../domain/job-parameters.ts";
import { Abort } from "../engine/abort.ts";
import type { Controls, Environment } from "../engine/launch.ts";
import type { PartitionHost } from "../engine/partitions/partition-run.ts";
import { JobDefinitionError } from "../errors/errors.ts";
import { TermsRecord } from "../repository/handshakes.ts";
import { findExecutions, loadParameters } from "../repository/history/executions.ts";
import type { Store } from "../repository/job-repository.ts";
import { describeOwner, thisProcess } from "../repository/launches/lease.ts";
import { settled } from "../runtime/awaitable.ts";
import { createLog, type Log } from "../secrets/log.ts";
import { redact } from "../secrets/redact.ts";
import { repositoryFlaw, shareFlaw, type Share, type Terms } from "./handshake.ts";
import { Queues, type QueueOptions } from "./queues.ts";
import type { Summons } from "./worker-watch.ts";

/** An execution of one of a worker's jobs. */
type Assignment = Pick<PartitionHost, "job" | "params" | "instance">;

/** What a worker's three kinds of work share: its repository, its jobs, and the signals that end it. */
export class WorkerContext {
  readonly id = randomBytes(16).toString("hex");
  readonly environment: Environment;
  readonly store: Store;
  readonly queues: Queues;
  readonly controls: Controls = { stop: new Abort(), abort: new Abort() };
  readonly log: Log;
  /** By the job's name. They are taken at the start, since a deployment may change the files under a running worker. */
  readonly versions: Readonly<Record<string, string>>;
  readonly #jobs: ReadonlyMap<string, Job>;
  readonly #warnings = new Set<string>();

  constructor(environment: Environment, jobs: readonly Job[], options: QueueOptions) {
    this.environment = environment;
    this.store = environment.store;
    this.log = createLog(environment.log, {});
    this.#jobs = new Map(jobs.map((job) => [job.name, job]));
    this.versions = Object.fromEntries(jobs.map((job) => [job.name, versionOf(job)]));
    const twin = jobs.find((job) => this.#jobs.get(job.name) !== job);
    if (twin) throw new JobDefinitionError(`A worker cannot serve two jobs that are both named "${twin.name}".`);
    this.queues = new Queues(this.store, options, this.log);
  }

  job(name: string): Job | undefined {
    return this.#jobs.get(name);
  }

  /** Logs why work is left to others, once, since it is offered again and again. Returns the same for others to read. */
  refuse(job: string, flaw: string): string {
    const why = redact(flaw).replace(/\.$/, "");
    const message = `Refusing work of job "${job}": ${why}.`;
    if (!this.#warnings.has(message)) this.log.warn(message);
    this.#warnings.add(message);
    return `A worker, ${describeOwner(thisProcess())}, has refused it: ${why}.`;
  }

  /** The first half of the handshake. Undefined if the work is over, or this worker lacks its code or its repository. */
  async assignment({ job: name, version, executionId, mark }: Summons): Promise<Assignment | undefined> {
    const { store } = this;
    const [job, own] = [this.job(name), this.versions[name]];
    const [execution] = await findExecutions(store, [executionId]);
    if (execution?.endTime && execution.instance.jobName === name) return undefined;
    const flaw =
      own === version
        ? await repositoryFlaw(store, mark)
        : `it is for version ${version}, and this worker has ${job ? `version ${own}` : "no such job"}`;
    if (flaw) this.refuse(name, flaw);
    if (flaw || !job || execution?.endTime !== null) return undefined;
    const stored = (await loadParameters(store, [executionId])).get(executionId) ?? [];
    return { job, params: fromStoredParameters(stored), instance: execution.instance };
  }

  /** The second half: whether `share`, as this worker has built it, has the manager's target and inputs. */
  async meetsTerms({ job, mark }: Summons, number: number, share: Share): Promise<boolean> {
    const record = new TermsRecord<Terms>(this.store, mark.key);
    const terms = await record.get(number);
    const flaw = terms && (await shareFlaw(this.store, mark, terms, share));
    if (flaw) await settled(record.refuse(number, this.refuse(job, flaw)));
    return terms !== undefined && !flaw;
  }
}
