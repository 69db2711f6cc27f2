import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { allSteps, planJob } from "../definition/flow-graph.ts";
import { DEFAULT_LOCK_TIMEOUT, type Locks, type Step } from "../definition/step.ts";
import { describeLock, type LockMode } from "../domain/lock.ts";
import { JobDefinitionError, LockTimeoutError } from "../errors/errors.ts";
import {
  displaceLostOwners,
  joinLocks,
  obstaclesTo,
  releaseLocks,
  tryLocks,
  type LockRequest,
} from "../repository/launches/locks.ts";
import type { Ownership } from "../repository/launches/ownership.ts";
import type { Log } from "../secrets/log.ts";
import { milliseconds } from "../values/duration.ts";

const POLL_MS = 100;

/** A job or step that may name resources. */
export interface Locker {
  /** Null for a job. */
  readonly step: string | null;
  readonly locks: Locks | undefined;
  /** The steps that it is made of, at any depth. */
  readonly steps: () => readonly Step[];
}

/**
 * The locks of one run of a job or step, inside those of the runs around it.
 *
 * No deadlock can form, because nobody who holds a lock waits for a stranger. One that names resources takes them all
 * at once, together with those named anywhere inside it. What runs inside then waits only for its own siblings in a
 * split, for which the same rule holds.
 */
export class LockScope {
  readonly #ownership: Ownership;
  readonly #locker: Locker;
  readonly #around: LockScope | undefined;
  #request: LockRequest | undefined;

  constructor(ownership: Ownership, locker: Locker, around: LockScope | undefined) {
    this.#ownership = ownership;
    this.#locker = locker;
    this.#around = around;
  }

  /** Resolves when all is held. Without resources it does nothing, unless it is a job inside another's locks. */
  async acquire(log: Log, signal: AbortSignal): Promise<void> {
    const { step, locks = {}, steps } = this.#locker;
    const around = this.#holding();
    const within = around.map(({ holder }) => holder);
    if (step === null && around.length > 0) await joinLocks(this.#ownership, within);
    if (needsOf([locks]).size === 0) return;
    const needs = needsOf([locks, ...steps().flatMap(namedBy)]);
    checkCovered(needs, around.at(-1));
    const request = (this.#request = { holder: randomBytes(16).toString("hex"), step, needs, within });

    const { store } = this.#ownership;
    const { timeout = DEFAULT_LOCK_TIMEOUT } = locks;
    const giveUpAt = performance.now() + milliseconds(timeout, "locks.timeout");
    let obstacles = await tryLocks(this.#ownership, request);
    for (let hasWaited = false; obstacles.length > 0; hasWaited = true) {
      await displaceLostOwners(store, obstacles, signal);
      obstacles = await obstaclesTo(store, request);
      if (obstacles.length === 0) obstacles = await tryLocks(this.#ownership, request);
      if (obstacles.length === 0) return;
      const why = obstacles.slice(0, 5).map(describeLock).join("; ");
      if (performance.now() >= giveUpAt) {
        throw new LockTimeoutError(`The locks were not free within ${timeout}: ${why}. Run the job again later.`);
      }
      if (!hasWaited) log.info(`Waiting up to ${timeout} for locks: ${why}.`);
      await sleep(POLL_MS);
      signal.throwIfAborted();
    }
  }

  /** Gives up what is held, or the place in the queue. */
  async release(): Promise<void> {
    if (this.#request) await releaseLocks(this.#ownership.store, this.#request.holder);
    this.#request = undefined;
  }

  /** Outermost first. */
  #holding(): LockRequest[] {
    return [...(this.#around ? this.#around.#holding() : []), ...(this.#request ? [this.#request] : [])];
  }
}

/** The locks that a step names, with those inside a nested job as far as they do not depend on its parameters. */
function namedBy(step: Step): Locks[] {
  const own = "locks" in step.options ? [step.options.locks ?? {}] : [];
  if (step.type !== "job") return own;
  const { locks = {}, steps } = step.job;
  const inner = typeof steps === "function" ? [] : allSteps(planJob(step.job, {})).flatMap(namedBy);
  return [...own, ...(typeof locks === "function" ? [] : [locks]), ...inner];
}

/** Each resource in the strongest mode in which it is named. */
function needsOf(all: readonly Locks[]): Map<string, LockMode> {
  const inMode = (mode: LockMode): [string, LockMode][] =>
    all.flatMap((locks) => locks[mode] ?? []).map((resource) => [resource, mode]);
  return new Map([...inMode("shared"), ...inMode("exclusive")]);
}

function checkCovered(needs: ReadonlyMap<string, LockMode>, around: LockRequest | undefined): void {
  for (const [resource, mode] of needs) {
    if (!around || [mode, "exclusive"].includes(around.needs.get(resource) ?? "")) continue;
    throw new JobDefinitionError(
      `A nested job needs "${resource}" (${mode}), which was not known when the locks around it were taken, and to wait ` +
        "for it now could deadlock. Name it in the locks of its jobStep too.",
    );
  }
}
