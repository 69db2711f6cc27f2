import { setTimeout as sleep } from "node:timers/promises";
import type { PartitionedStep, Workers } from "../../definition/partitioned.ts";
import { databasesOf, isRemote } from "../../definition/step.ts";
import { describeFailure } from "../../domain/failure.ts";
import { asPlanned } from "../../domain/partition.ts";
import { addCounts, addTimes, NO_COUNTS, NO_TIME } from "../../domain/step-execution.ts";
import { BatchError, OwnershipLostError } from "../../errors/errors.ts";
import { ELSEWHERE } from "../../repository/checkpoints/checkpoint.ts";
import { shutOutOf } from "../../repository/checkpoints/target-checkpoint.ts";
import { loadExecution } from "../../repository/history/executions.ts";
import { PartitionOffers } from "../../repository/partitions/partition-offers.ts";
import { loadPlan, type StoredPartition } from "../../repository/partitions/partitions.ts";
import { settled } from "../../runtime/awaitable.ts";
import { Abort, Cancellation } from "../abort.ts";
import type { LockScope } from "../lock-scope.ts";
import { remoteServices } from "../remote-services.ts";
import { COMPLETED, endingOf, resultOf, STOPPED, type Result } from "../result.ts";
import type { StepRun } from "../step-run.ts";
import { localHandler, threadHandler, type Dispatch, type PartitionHandler } from "./partition-handler.ts";
import { aggregate, verifyEnd, verifyRestart, type Partitions } from "./partition-results.ts";
import { checkedStepOf, planPartitions } from "./planning.ts";

const REPORT_EVERY_MS = 1000;
const PARTITIONS_PER_REPORT = 2000;
const MAX_NAMED = 5;

/** Plans once, has the unfinished partitions run, and seals the step when all have completed. */
export async function runPartitioned(run: StepRun, step: PartitionedStep, locks: LockScope): Promise<Result> {
  if (run.claim.checkpoint.phase === "working") {
    const isRestart = run.claim.checkpoint.seq > 0;
    if (!isRestart) await planPartitions(run, step, handlerOf(step.options.workers).size);
    const before = await report(run);
    if (isRestart) await verifyRestart(run, step, before);
    const unfinished = before.filter(({ status }) => status !== "COMPLETED");
    const errors = await dispatchPartitions(run, step, locks, unfinished).catch(async (error: unknown) => {
      await settled(report(run).then((left) => fenceTargets(run, step, left)));
      throw error;
    });

    const partitions = await report(run);
    await settled(fenceTargets(run, step, partitions));
    if (errors.size > 0) throw await failureOf(run, partitions, errors);
    if (partitions.some(({ status }) => status !== "COMPLETED")) return STOPPED;
    await verifyEnd(run, step, partitions);
    await aggregate(run, step, partitions);
    const exitCode = partitions.find((each) => each.exitCode !== COMPLETED.code)?.exitCode;
    const seal = { ...run.contexts.toStore(), exitCode, counts: NO_COUNTS, seals: true };
    // A new claim reads the checkpoint, which has the partitions' totals only once it is sealed.
    await run.target.transact((tx) => run.target.commit(tx, seal, 1), { beforeRepeat: () => report(run) });
  }
  return { ...COMPLETED, code: run.claim.checkpoint.exitCode ?? COMPLETED.code };
}

function handlerOf(workers: Workers = 1): PartitionHandler {
  if (typeof workers === "number") return localHandler(workers);
  return "threads" in workers ? threadHandler(workers.threads) : remoteServices(workers).handler;
}

/**
 * Offers partitions to the step's handler, and resolves to the error of each that has failed, by its number.
 * However that ends, none is offered or held afterwards.
 */
async function dispatchPartitions(
  run: StepRun,
  step: PartitionedStep,
  locks: LockScope,
  unfinished: Partitions,
): Promise<Map<number, unknown>> {
  const errors = new Map<number, unknown>();
  if (!unfinished[0]) return errors;
  // No other thread or process could see what a dry run has written.
  const handler = handlerOf(run.job.rehearsal ? 1 : step.options.workers);
  const { ownership, onMismatch } = run.job;
  const { token, leaseDuration, executionId, instanceId, store } = ownership;
  const { key: plan, visit } = run.claim.checkpoint;
  const offers = new PartitionOffers(ownership, plan);
  const settings = { token, leaseDuration, onMismatch };
  const common = { plan, visit, executionId, instanceId, settings, step: step.name };
  const partitions = unfinished.map((each) => {
    return { ...common, partition: asPlanned(each), number: each.number, stepName: each.stepName };
  });
  const [stopping, ended] = [new Abort(run.job.stopping), new Abort()];
  const failed: Dispatch["failed"] = (number, error) => {
    if (!errors.has(number)) errors.set(number, error);
    if (step.options.onFailure === "stop") stopping.abort(new Cancellation("Another partition has failed."));
  };
  const { signal } = run.scope;
  const { runsAs, size } = handler;
  const release = runsAs && store.business.budget.reserve({ [runsAs]: Math.min(size, unfinished.length) });
  const reporting = keepReporting(run, unfinished[0].count, ended.signal);
  try {
    if (runsAs) await openDatabases(run, step, unfinished);
    await offers.offer(settings);
    await handler.handle({ run, step, locks, offers, partitions, stopping: stopping.signal, signal, failed });
    signal.throwIfAborted();
    await offers.revoke(endingOf(STOPPED));
    return errors;
  } catch (error) {
    if (!(error instanceof OwnershipLostError)) await offers.revoke(endingOf(resultOf(error, {})));
    throw error;
  } finally {
    ended.abort(undefined);
    stopping.release();
    release?.();
    await reporting;
  }
}

/** Finds out before any work that a database is away, or has too few connections. */
async function openDatabases({ job }: StepRun, step: PartitionedStep, partitions: Partitions): Promise<void> {
  const named = partitions.flatMap((each) => Object.values(databasesOf(checkedStepOf(step, each))));
  const bySource = new Map([undefined, ...named].map((each) => [each?.source, each]));
  for (const each of bySource.values()) await job.ownership.store.business.open(each);
}

/** Fences unfinished partitions in their business databases, so that a displaced worker cannot commit there later. */
async function fenceTargets({ job }: StepRun, step: PartitionedStep, partitions: Partitions): Promise<void> {
  const { store } = job.ownership;
  // A partition that ran in this process fenced its own checkpoint when it ended.
  if (!isRemote(step.options.workers)) return;
  for (const partition of partitions) {
    const { status, checkpoint, stepName } = partition;
    if (status === "COMPLETED" || !checkpoint?.kind.endsWith(ELSEWHERE)) continue;
    const database = await store.business.open(databasesOf(checkedStepOf(step, partition)).target);
    const { jobName, key } = job.instance;
    await shutOutOf(store, database, { ...checkpoint, job: jobName, instance: key, step: stepName });
  }
}

/** Tells the step how far its partitions have come, in all executions. Each has an equal share of the whole. */
async function report(run: StepRun): Promise<StoredPartition[]> {
  const partitions = await loadPlan(run.job.ownership.store, run.claim.checkpoint.key);
  const totals = partitions.reduce((sum, each) => addCounts(sum, each.totals), NO_COUNTS);
  const time = partitions.reduce((sum, each) => addTimes(sum, each.time), NO_TIME);
  const shares = partitions.map(({ status, checkpoint }) => (status === "COMPLETED" ? 1 : (checkpoint?.fraction ?? 0)));
  await run.report(totals, time, shares.reduce((sum, share) => sum + share, 0) / Math.max(shares.length, 1));
  return partitions;
}

/** Reports progress until `signal` aborts. Each report reads every partition, so a large plan reports less often. */
async function keepReporting(run: StepRun, count: number, signal: AbortSignal): Promise<void> {
  const interval = REPORT_EVERY_MS * Math.max(1, count / PARTITIONS_PER_REPORT);
  while (await sleep(interval, true, { signal }).catch(() => false)) await report(run).catch(run.fail);
}

/** The step's own error, which names the failed partitions. Each of those has stored its own failure already. */
async function failureOf(
  { job: { ownership } }: StepRun,
  partitions: Partitions,
  errors: ReadonlyMap<number, unknown>,
): Promise<Error> {
  const failed = partitions.filter(({ number }) => errors.has(number));
  const [{ number, stepName }] = failed as [StoredPartition];
  const { failures } = await loadExecution(ownership.store, ownership.executionId);
  const first = failures.findLast(({ step }) => step === stepName);
  const names = failed.slice(0, MAX_NAMED).map(({ name }) => `"${name}"`);
  const more = failed.length > MAX_NAMED ? ` and ${failed.length - MAX_NAMED} more` : "";
  const message = `${failed.length} of ${partitions.length} partitions failed: ${names.join(", ")}${more}.`;
  const cause = errors.get(number);
  const options = { origin: first?.origin, ...(cause !== undefined && { cause }) };
  return new BatchError("PARTITION_FAILED", first ? `${message} ${describeFailure(first)}` : message, options);
}
