import { codeOf, messageOf } from "../errors/errors.ts";
import { createLog, type Log, type LogEntry } from "../secrets/log.ts";
import {
  clearRecovery,
  crashStreak,
  describeFruitless,
  findCandidates,
  FRUITLESS_CRASHES,
  recordNotResumed,
  stateWithoutOwner,
  type Candidate,
} from "../repository/launches/crashes.ts";
import { storeOf, type JobRepository, type Store } from "../repository/job-repository.ts";
import { SUPERSEDED } from "../repository/launches/launch.ts";
import { isProvablyDead, isVisibleFromHere, ownerState, readLease } from "../repository/launches/lease.ts";
import { vacate } from "../repository/launches/control.ts";
import { INSTANCE_STOPPED } from "../repository/launches/unfinished.ts";
import { Backoff } from "./backoff.ts";
import { NO_PLACE, type JobRunner } from "./job-runner.ts";
import { isOfAny } from "./undo/restart.ts";

/** How often in a row an instance is resumed, however much it commits each time. */
const MOST_RESUMES = 10;
/** How often a resume is tried whose process does not get as far as starting an execution. */
const MOST_FAILED_LAUNCHES = 3;

/** Resumes the executions of registered jobs whose processes have died. Any number of these may watch one repository. */
export class AutoResume {
  readonly #store: Store;
  readonly #runner: JobRunner;
  readonly #sink: (entry: LogEntry) => void;
  readonly #backoffs = new Map<number, Backoff>();
  /** The executions that an earlier call of `resumeCrashed` is still resuming. */
  readonly #inFlight = new Set<number>();

  constructor(repository: JobRepository, runner: JobRunner, options: { readonly log: (entry: LogEntry) => void }) {
    this.#store = storeOf(repository);
    this.#runner = runner;
    this.#sink = options.log;
  }

  /** Looks once, and resolves to how many executions it has resumed. */
  async resumeCrashed(): Promise<number> {
    const ours = (await findCandidates(this.#store)).filter(
      ({ job, executionId }) => isOfAny(this.#runner.jobs, job) && !this.#inFlight.has(executionId),
    );
    const outcomes = await Promise.all(
      ours.map((candidate) => {
        this.#inFlight.add(candidate.executionId);
        return this.#resumeIfCrashed(candidate).finally(() => this.#inFlight.delete(candidate.executionId));
      }),
    );
    return outcomes.filter(Boolean).length;
  }

  async #resumeIfCrashed(candidate: Candidate): Promise<boolean> {
    const { executionId, job } = candidate;
    const log = createLog(this.#sink, { job, executionId });
    if (candidate.lastId !== executionId) return this.#forget(candidate);
    const state = await this.#stateOf(candidate);
    if (state === "alive" || this.#backoffs.get(executionId)?.isWaiting) return false;
    if (state === "ended") return this.#forget(candidate);
    const objection = state === "stopping" ? "It had been asked to stop." : await this.#objectionTo(candidate);
    if (objection) return this.#giveUp(candidate, objection, log);
    return this.#resume(candidate, state === "terminated" ? "was stopped by a shutdown" : "crashed", log);
  }

  /** Why a crashed execution is not to be resumed, if there is a reason. */
  async #objectionTo({ executionId, instanceId, job }: Candidate): Promise<string | false> {
    if (this.#runner.jobs.get(job)?.restartable === false) return "The job is not restartable.";
    const streak = await crashStreak(this.#store, instanceId, executionId);
    if (streak.fruitless >= FRUITLESS_CRASHES) return describeFruitless(streak);
    const { crashes, place } = streak;
    return crashes > MOST_RESUMES && `The job's process has died ${crashes} times in a row, last ${place}.`;
  }

  /** `ended` is for one that has ended by itself, has been abandoned, or was stopped or given up after its crash. */
  async #stateOf({
    executionId,
    instanceId,
  }: Candidate): Promise<"alive" | "crashed" | "terminated" | "stopping" | "ended"> {
    const lease = await readLease(this.#store, instanceId);
    if (lease && !isProvablyDead(lease)) {
      // A process that this host can see is alive however long it is silent: it is busy, or has been suspended.
      if (ownerState(lease) === "alive" || isVisibleFromHere(lease)) return "alive";
    }
    return stateWithoutOwner(this.#store, executionId);
  }

  async #resume(candidate: Candidate, fate: string, log: Log): Promise<boolean> {
    const { executionId } = candidate;
    try {
      const started = await this.#runner.restart(executionId, { condition: { type: "last", executionId } });
      log.warn(`Execution ${executionId} ${fate}, and has been resumed as execution ${started.executionId}.`);
      await this.#forget(candidate);
      return true;
    } catch (error) {
      const code = codeOf(error);
      if (code === SUPERSEDED || NO_PLACE.includes(code ?? "")) return false;
      if (code === INSTANCE_STOPPED) return this.#forget(candidate);
      const backoff = this.#backoffs.get(executionId) ?? new Backoff();
      this.#backoffs.set(executionId, backoff);
      backoff.fail();
      if (code === "ALREADY_RUNNING") return false;
      const reason = `It could not be launched: ${messageOf(error)}`;
      if (backoff.failures >= MOST_FAILED_LAUNCHES) return this.#giveUp(candidate, reason, log);
      log.warn(`Execution ${executionId} ${fate}. ${reason}`);
      return false;
    }
  }

  /** Closes the execution, and adds the reason to its failures. */
  async #giveUp(candidate: Candidate, reason: string, log: Log): Promise<false> {
    const { executionId, instanceId } = candidate;
    try {
      await vacate(this.#store, instanceId);
    } catch (error) {
      if (codeOf(error) === "ALREADY_RUNNING") return false;
      throw error;
    }
    const message = `Execution ${executionId} crashed, and is not resumed by itself. ${reason}`;
    if (await recordNotResumed(this.#store, executionId, message)) log.error(message);
    return this.#forget(candidate);
  }

  async #forget({ executionId }: Candidate): Promise<false> {
    this.#backoffs.delete(executionId);
    await clearRecovery(this.#store, executionId);
    return false;
  }
}
