import type { Job } from "../definition/job.ts";
import { settled } from "../domain/awaitable.ts";
import { DatabaseError, messageOf, OwnershipLostError } from "../domain/errors.ts";
import { CRASHED } from "../domain/exit-status.ts";
import { fromStoredParameters } from "../domain/job-parameters.ts";
import { JobExecutionAlreadyRunningError, JobStoppedError } from "../domain/launch-errors.ts";
import { createLog, type Log } from "../domain/log.ts";
import { Abort, Cancellation } from "../engine/abort.ts";
import { launch } from "../engine/launch.ts";
import { findExecution } from "../repository/executions.ts";
import { ownerState, readLease } from "../repository/lease.ts";
import { QueuedLaunches, type QueuedLaunch } from "../repository/queued-launches.ts";
import type { Workplace } from "./workplace.ts";

/** A job that has crashed so many workers is left for a person to look at. */
const MAX_STARTS = 5;

/** Runs the jobs that have been queued for a pool. */
export class LaunchService {
  readonly #workplace: Workplace;
  readonly #launches: QueuedLaunches;
  readonly #pool: string;

  constructor(workplace: Workplace, pool: string) {
    this.#workplace = workplace;
    this.#launches = new QueuedLaunches(workplace.environment.store);
    this.#pool = pool;
  }

  /** Those that this worker could run and nobody is running, whose messages may have been lost. */
  async unattended(): Promise<QueuedLaunch[]> {
    const {
      versions,
      environment: { store },
    } = this.#workplace;
    const found: QueuedLaunch[] = [];
    for (const each of await this.#launches.list()) {
      if (each.pool !== this.#pool || !(each.job in versions) || !this.#workplace.job(each.job, each.version)) continue;
      const execution = each.executionId === null ? undefined : await findExecution(store, each.executionId);
      const lease = execution && (await readLease(store, execution.instance.id));
      if (!lease || ownerState(lease) !== "alive") found.push(each);
    }
    return found;
  }

  async serve(id: string): Promise<void> {
    const { store, log: sink } = this.#workplace.environment;
    const queued = await this.#launches.find(id);
    const job = queued && this.#workplace.job(queued.job, queued.version);
    if (!queued || !job) return;
    const log = createLog(sink, { job: job.name });
    const last = queued.executionId === null ? undefined : await findExecution(store, queued.executionId);
    // Its worker died between the end of the job and the removal of the request.
    if (last?.endTime && last.exitStatus.code !== CRASHED) return this.#launches.remove(id);
    if (queued.starts >= MAX_STARTS) {
      log.error(
        `Job "${job.name}" has lost ${MAX_STARTS} workers, and is not resumed again. Its last execution is ${last?.id}.`,
      );
      return this.#launches.remove(id);
    }
    if (await this.#run(job, queued, log)) await this.#launches.remove(id);
  }

  /** Resolves to whether the request is done with. */
  async #run(job: Job, { id, parameters, givenKey }: QueuedLaunch, log: Log): Promise<boolean> {
    const { environment, controls: worker } = this.#workplace;
    const controls = { stop: new Abort(), abort: new Abort(worker.abort.signal) };
    let handingBack: Promise<void> | undefined;
    // In this order, a stop for the worker's sake is never taken for an operator's, which would end the request.
    const handBack = (): void => {
      handingBack = settled(this.#launches.handBack(id)).then(() =>
        controls.stop.abort(new Cancellation("The worker is shutting down.")),
      );
    };
    try {
      if (worker.stop.signal.aborted) return false;
      const running = await launch(environment, job, { params: fromStoredParameters(parameters), givenKey }, controls);
      void settled(running.completion);
      log.info(`Job "${job.name}" started as execution ${running.executionId}.`);
      await settled(this.#launches.started(id, running.executionId));
      if (worker.stop.signal.aborted) handBack();
      worker.stop.signal.addEventListener("abort", handBack);
      await running.completion;
      log.info(`Job "${job.name}", execution ${running.executionId}: COMPLETED.`);
      return true;
    } catch (error) {
      if (error instanceof JobExecutionAlreadyRunningError) return false;
      log.warn(messageOf(error));
      if (error instanceof JobStoppedError) return !handingBack;
      return !(error instanceof OwnershipLostError || error instanceof DatabaseError);
    } finally {
      worker.stop.signal.removeEventListener("abort", handBack);
      controls.abort.release();
      await handingBack;
    }
  }
}
