import type { Database } from "../database/database.ts";
import type { StepProgress } from "../definition/listeners.ts";
import type { StepAddress } from "../definition/step-address.ts";
import { rowSamplerScope } from "../domain/dry-run.ts";
import { loggedMessage, type FailureSite } from "../domain/failure.ts";
import { inputsScope } from "../domain/inputs.ts";
import { Retries, type RetryPolicy } from "../domain/retry.ts";
import type { StepScope } from "../domain/scope.ts";
import { stagedOutputsScope } from "../domain/staged-outputs.ts";
import { NO_COUNTS, type Phase, type PhaseTimes, type StepCounts } from "../domain/step-execution.ts";
import { undoScope } from "../domain/undo.ts";
import { messageOf } from "../errors/errors.ts";
import { placeOf, withPlaces } from "../item/idempotency-key.ts";
import { noOrigins } from "../item/origin-of.ts";
import { stoppingScope } from "../item/rate-limit.ts";
import { adoptionScope } from "../item/resume-checks.ts";
import type { StepClaim } from "../repository/checkpoints/step-claim.ts";
import { messageScope } from "../repository/messages.ts";
import { RepositoryOutputs } from "../repository/staged-outputs.ts";
import { settled, type Awaitable } from "../runtime/awaitable.ts";
import { createLog, type LogFields } from "../secrets/log.ts";
import { storesScope } from "../stores/store-of.ts";
import { Abort, Cancellation, settlesWithin } from "./abort.ts";
import { databaseScope } from "./database-scope.ts";
import type { StepSamples } from "./dry-run/samples.ts";
import type { Hooks } from "./hooks.ts";
import { StepInputs } from "./inputs/step-inputs.ts";
import type { StepHost } from "./job-run.ts";
import { StepContexts } from "./step-contexts.ts";
import { StepTarget } from "./step-target.ts";

/** How long a reader or writer that may be stuck gets to close. */
const CLOSE_GRACE_MS = 1000;

/** One step execution at work: its scope, its contexts, its target, and what it has open. */
export class StepRun {
  readonly job: StepHost;
  readonly hooks: Hooks;
  readonly target: StepTarget;
  readonly contexts: StepContexts;
  readonly inputs: StepInputs;
  /** What each entry of its log carries. */
  readonly logFields: LogFields;
  /** Set in a dry run. */
  readonly samples: StepSamples | undefined;
  scope: StepScope;
  /** It has every key that a call in a transaction adds, because V8 copies an object quickly only if it gains none. */
  callScope: StepScope & { readonly tx: undefined };
  readonly clock = new PhaseClock();
  /** Aborts when `scope.signal` does, and also when the job is to stop. */
  readonly windingDown: AbortSignal;
  /** Where the step is, for an error that comes from outside, such as a timeout. */
  site: () => FailureSite = () => ({});
  /** The share of the input that has committed, if that is known. */
  fraction: number | undefined;
  #carried: StepCounts | undefined;
  readonly #abort: Abort;
  readonly #windDown: Abort;
  readonly #closers = new Set<() => Awaitable<void>>();

  constructor(job: StepHost, claim: StepClaim, usual: Database, hooks: Hooks, signal: AbortSignal) {
    const { instanceId, executionId } = job.ownership;
    const { key, epoch } = claim.checkpoint;
    const partition = job.part?.partition;
    this.job = job;
    this.hooks = hooks;
    this.target = new StepTarget(this, claim);
    this.contexts = new StepContexts(claim);
    this.inputs = new StepInputs(job, claim, () => this.scope.log);
    this.#abort = new Abort(signal);
    this.#windDown = new Abort(this.#abort.signal, job.stopping);
    this.windingDown = this.#windDown.signal;
    this.logFields = {
      job: job.job.name,
      executionId,
      step: claim.name,
      ...(partition && { partition: partition.name }),
    };
    this.samples = job.rehearsal?.samples.of({ instanceId, name: claim.name, parent: job.part?.step });
    const { store } = job.ownership;
    this.scope = {
      params: job.params,
      dryRun: job.rehearsal !== undefined,
      context: this.contexts.context,
      jobContext: this.contexts.jobContext,
      signal: this.#abort.signal,
      log: createLog(job.log, this.logFields),
      step: {
        job: job.job.name,
        name: claim.name,
        instanceId,
        executionId,
        key,
        epoch,
        ...(partition && {
          partition,
          parent: job.part?.step,
          parentKey: `${store.id} ${instanceId} ${job.part?.step}`,
        }),
      },
      originOf: noOrigins,
      ...databaseScope(job.ownership, usual, claim.database === store.database ? usual : claim.database),
      ...(this.samples && rowSamplerScope(this.samples)),
      ...adoptionScope(job.onMismatch === "adopt"),
      ...messageScope(claim.messages),
      ...inputsScope(this.inputs),
      ...stagedOutputsScope(new RepositoryOutputs(job.ownership, key, () => this.scope.step.epoch)),
      ...undoScope(claim.undoRecord),
      ...storesScope(job.job.stores),
      ...stoppingScope(this.windingDown),
    };
    this.callScope = callScopeOf(this.scope);
  }

  get claim(): StepClaim {
    return this.target.claim;
  }

  /** Gives later calls the epoch of a new claim. */
  renewScope(): void {
    this.scope = { ...this.scope, step: { ...this.scope.step, epoch: this.claim.checkpoint.epoch } };
    this.callScope = callScopeOf(this.scope);
  }

  /** Where another thread or process finds this step. */
  get address(): StepAddress {
    const { job, params, part } = this.job;
    return { module: job.module, job: job.name, params, step: this.claim.name, ...part };
  }

  get progress(): StepProgress {
    const { counts, checkpoint } = this.claim;
    return {
      step: this.scope.step,
      counts,
      carried: this.#carried ?? NO_COUNTS,
      totals: checkpoint.totals,
      fraction: this.fraction,
      time: { ...this.clock.time },
    };
  }

  /** Ends the run with `error`, whatever it is waiting for. */
  readonly fail = (error: unknown): void => this.#abort.abort(error);

  /**
   * Tracks the failures of one piece of work. Work in a transaction also waits out the database's passing faults. Work
   * that is ahead of its turn has a `setting` of its own.
   */
  retries(
    phase: Phase | "tasklet",
    policy: RetryPolicy | undefined,
    waitsOutDatabase = false,
    setting: Pick<StepRun, "scope" | "windingDown"> = this,
  ): Retries {
    return new Retries({
      policy,
      patience: waitsOutDatabase ? this.job.ownership.store.database.patience : undefined,
      signal: setting.windingDown,
      onRetry: async (event) => {
        this.scope.log.warn(
          `Attempt ${event.attempt} failed, and is made again: ${loggedMessage(event.error, this.site())}`,
          { phase },
        );
        await this.hooks.onRetry?.({ ...event, phase }, setting.scope);
      },
    });
  }

  /** For a step whose work others commit: takes `totals` as its counts, and tells its listeners. The first call comes before any work. */
  async report(totals: StepCounts, time: PhaseTimes, fraction: number): Promise<void> {
    this.#carried ??= totals;
    this.clock.adopt(time);
    const hasAdvanced = totals.commits > this.claim.counts.commits;
    await this.claim.adopt(totals);
    this.fraction = fraction;
    if (hasAdvanced) await this.hooks.afterChunk?.(this.progress);
  }

  /** Has `close` called when the run is disposed of, unless the returned function has called it before. */
  closing(close: () => Awaitable<void>): () => Promise<void> {
    // A reader or writer that opened too late is closed at once.
    if (this.scope.signal.aborted) void settled((async () => close())());
    else this.#closers.add(close);
    this.scope.signal.throwIfAborted();
    return async () => {
      if (this.#closers.delete(close)) await close();
    };
  }

  /** Ends the run. Work that is still under way can change nothing more. */
  async dispose(): Promise<void> {
    const mayBeStuck = this.scope.signal.aborted;
    this.fail(new Cancellation("The step has ended."));
    this.#abort.release();
    this.#windDown.release();
    await this.closeAll(mayBeStuck);
  }

  /** Rolls back what is open, and closes the reader, the writer and whatever else has not been closed. */
  async closeAll(mayBeStuck = false): Promise<void> {
    await this.target.abandon();
    for (const close of [...this.#closers].reverse()) {
      const closed = (async () => close())().catch((error: unknown) =>
        this.scope.log.warn(`Closing failed too: ${messageOf(error)}`),
      );
      await (mayBeStuck ? settlesWithin(closed, CLOSE_GRACE_MS) : closed);
    }
    this.#closers.clear();
  }
}

function callScopeOf(scope: StepScope): StepRun["callScope"] {
  return withPlaces({ ...scope, tx: undefined }, (item) => placeOf(scope, item));
}

/** Adds up how long a step waits for each phase. Work that overlaps another phase, as reading ahead does, is not waited for. */
class PhaseClock {
  readonly time: Record<Phase, number> = { read: 0, process: 0, write: 0 };
  #phase: Phase | undefined;
  #since = 0;
  #earlier: PhaseTimes | undefined;

  enter(phase: Phase): void {
    const now = performance.now();
    if (this.#phase) this.time[this.#phase] += now - this.#since;
    this.#phase = phase;
    this.#since = now;
  }

  /** For a step whose work others do, given their time in all executions. What the first call gives is that of earlier ones. */
  adopt(total: PhaseTimes): void {
    const earlier = (this.#earlier ??= total);
    for (const phase of ["read", "process", "write"] as const) this.time[phase] = total[phase] - earlier[phase];
  }
}
