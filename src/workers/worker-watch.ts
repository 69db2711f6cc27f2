import { milliseconds, type Duration } from "../values/duration.ts";
import { versionOf } from "../definition/code-version.ts";
import { BatchError } from "../errors/errors.ts";
import type { WorkerState } from "../domain/worker.ts";
import type { StepRun } from "../engine/step-run.ts";
import type { Mark } from "../repository/handshakes.ts";
import { describeOwner } from "../repository/launches/lease.ts";
import { listWorkers, WORKER_HEARTBEAT_MS } from "../repository/launches/workers.ts";
import type { Handshake } from "./handshake.ts";
import type { Queues } from "./queues.ts";

const LOOK_EVERY_MS = 3000;

/** The part of each message by which a worker knows whose work it is, and proves that it may do it. */
export interface Summons {
  readonly job: string;
  readonly version: string;
  readonly executionId: number;
  readonly mark: Mark;
}

/** Keeps a step from waiting for ever for workers that are not there, or that have another definition of its job. */
export class WorkerWatch {
  /** The version of the job that a worker must have. */
  readonly #version: string;
  readonly #run: StepRun;
  readonly #queues: Queues;
  readonly #handshake: Handshake;
  readonly #waitFor: Duration;
  #servedAt = performance.now();
  #lookedAt = this.#servedAt;
  #told: string | undefined;
  #seen: { readonly at: number; readonly workers: Promise<WorkerState[]> } | undefined;

  constructor(run: StepRun, queues: Queues, handshake: Handshake, waitFor: Duration) {
    this.#run = run;
    this.#queues = queues;
    this.#version = versionOf(run.job.job);
    this.#handshake = handshake;
    this.#waitFor = waitFor;
  }

  get summons(): Summons {
    const { job, ownership } = this.#run.job;
    return { job: job.name, version: this.#version, executionId: ownership.executionId, mark: this.#handshake.mark };
  }

  /** Call this while a worker has some of the step's work. */
  served(): void {
    this.#servedAt = this.#lookedAt = performance.now();
  }

  /** Whether a fitting worker lives. The queue shows a message as active even after its worker has died. */
  async hasLiveWorker(): Promise<boolean> {
    return (await this.#workers()).some((each) => this.#fits(each));
  }

  /** Call this while no worker has any of the step's work. It logs why, and throws once `waitFor` has passed. */
  async unserved(): Promise<void> {
    const limit = milliseconds(this.#waitFor, "waitFor");
    if (performance.now() - this.#lookedAt < Math.min(LOOK_EVERY_MS, limit)) return;
    this.#lookedAt = performance.now();
    const why = await this.#why();
    if (why === undefined) return this.served();
    if (performance.now() - this.#servedAt >= limit) {
      throw new BatchError("NO_WORKERS", `No worker has taken the work within ${this.#waitFor}. ${why}`);
    }
    if (why !== this.#told) this.#run.scope.log.warn(`Waiting up to ${this.#waitFor} for a worker. ${why}`);
    this.#told = why;
  }

  /** Why no worker takes the work, or undefined if a fitting one is merely busy. */
  async #why(): Promise<string | undefined> {
    const { job } = this.#run.job;
    const { pool, location } = this.#queues;
    const live = (await this.#workers()).filter(({ status }) => status === "working");
    const able = live.filter((each) => this.#fits(each));
    const { refusals } = this.#handshake;
    // A worker may be busy with nothing but refusing this work.
    const willing = able.filter((each) => !refusals.some((why) => why.includes(`${describeOwner(each)},`)));
    if (willing.some(({ busyWithSteps, slots }) => busyWithSteps >= slots)) return undefined;
    if (refusals[0]) return refusals[0];
    if (able.some(({ queue }) => queue === location))
      return `A worker is free, and gets nothing from the queue at ${location}.`;
    if (able[0]) return `The work is queued at ${location}, and a worker that is free listens at ${able[0].queue}.`;
    if (!live[0]) return `None in pool "${pool}" has job "${job.name}". Start one with: batchwright worker FILE`;
    return `This is version ${this.#version} of job "${job.name}", and the workers have ${live[0].versions[job.name]}.`;
  }

  /** The pool's live workers that have the job, in any version. */
  async #workers(): Promise<WorkerState[]> {
    const { job, ownership } = this.#run.job;
    const at = performance.now();
    if (!this.#seen || at - this.#seen.at > WORKER_HEARTBEAT_MS)
      this.#seen = { at, workers: listWorkers(ownership.store) };
    return (await this.#seen.workers).filter(
      ({ status, pool, jobs }) => status !== "silent" && pool === this.#queues.pool && jobs.includes(job.name),
    );
  }

  #fits({ versions }: WorkerState): boolean {
    return versions[this.#run.job.job.name] === this.#version;
  }
}
