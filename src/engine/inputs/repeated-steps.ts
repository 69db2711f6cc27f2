import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import { stepOf } from "../../definition/partitioned.ts";
import type { Step } from "../../definition/step.ts";
import type { Tasklet } from "../../definition/tasklet.ts";
import { isConsumed, type OpenedInput } from "../../domain/inputs.ts";
import { asPlanned } from "../../domain/partition.ts";
import { lastCheckpoint } from "../../repository/checkpoints/checkpoint.ts";
import type { StoredUse } from "../../repository/inputs.ts";
import { loadPlan } from "../../repository/partitions/partitions.ts";
import { findFile, isAsUsed, withCredentials } from "../../stores/inputs.ts";
import { isRemote } from "../../stores/paths.ts";
import type { StepHost } from "../job-run.ts";
import { recordOf } from "./step-inputs.ts";

/** Makes the record ready for a completed step to run again. */
export type Repeat = (tx: DatabaseTransaction) => void;

/**
 * Finds out whether a completed check, or a step that makes files, has to run again: because a file that it had has
 * changed, or one that it made is gone. A change counts only until a step has done its work with the old content. After
 * that, the new file is another instance's.
 */
export async function ifOutdated(job: StepHost, step: Step): Promise<Repeat | undefined> {
  const { visit, tasklets = [] } = (await repeatableVisit(job, step)) ?? {};
  if (visit === undefined) return undefined;
  const find = (place: string): Promise<OpenedInput | undefined> => findRecorded(job, tasklets, place);
  const record = await recordOf(job);
  const uses = new Uses(await record.all());
  const own = uses.ofVisit(visit);
  const sources = own.filter(({ role, files }) => role !== "made" && role !== "moved" && !files);
  const products = own.filter(({ role }) => role === "made");
  const isUsedUp = uses.areUsedUp(products);

  const changed: StoredUse[] = [];
  let hasAllSources = true;
  for (const source of sources) {
    const file = source.state === "past" ? undefined : await find(source.place);
    if (!file) hasAllSources = false;
    else if (isUsedUp || uses.isUsedUp(source.place)) continue;
    else if (source.state === "open" || !(await isAsUsed(file, source))) changed.push(source);
  }
  if (changed.length === 0 && !(hasAllSources && (await isAnyGone(products, find)))) return undefined;

  const rechecked = changed.flatMap(({ place }) => uses.checksOf(place));
  // Work that was done with the first product holds the step to the input that it was made from.
  const held = isUsedUp ? own.filter(({ role }) => role === "checked") : [];
  return (tx) => {
    record.put(tx, withState(rechecked, "open"));
    record.forgetVisit(tx, visit);
    record.put(tx, withState([...products, ...held.map((use) => ({ ...use, role: "read" as const }))], "kept"));
  };
}

/** For steps that ask to run again from their beginning. What they had binds no more, and what they make is checked anew. */
export async function startingOver(job: StepHost, steps: readonly Step[]): Promise<Repeat> {
  const record = await recordOf(job);
  const uses = new Uses(await record.all());
  const visits = await Promise.all(steps.map((step) => completedVisit(job, step)));
  const own = visits.flatMap((visit) => (visit === undefined ? [] : uses.ofVisit(visit)));
  const rechecked = own.flatMap(({ place, role }) => (role === "read" ? [] : uses.checksOf(place)));
  return (tx) => {
    record.put(tx, withState([...new Set(rechecked)], "open"));
    for (const visit of new Set(own.map((use) => use.visit))) record.forgetVisit(tx, visit);
  };
}

/** The key and the work of the step's last visit, if that has completed and can be repeated without posting anything twice. */
async function repeatableVisit(job: StepHost, step: Step): Promise<{ visit: string; tasklets: Tasklet[] } | undefined> {
  const isCheck = (each: Step): each is Tasklet => each.type === "tasklet" && each.checks === true;
  const visit = step.type === "partitioned" || isCheck(step) ? await completedVisit(job, step) : undefined;
  if (visit === undefined) return undefined;
  const inner: Step[] =
    step.type === "partitioned"
      ? (await loadPlan(job.ownership.store, visit)).map((each) => stepOf(step, asPlanned(each)))
      : [step];
  return inner.every(isCheck) ? { visit, tasklets: inner } : undefined;
}

/** What is now at a place that `tasklets` have used. The record has no credentials, so those of their own paths are taken. */
export function findRecorded(
  job: StepHost,
  tasklets: readonly Tasklet[],
  place: string,
): Promise<OpenedInput | undefined> {
  const paths = isRemote(place)
    ? tasklets.flatMap(({ inputs, options }) => [inputs, options.reads, options.makes].flat())
    : [];
  return findFile(
    withCredentials(
      place,
      paths.filter((path) => typeof path === "string"),
    ),
    job.job,
  );
}

export async function completedVisit(
  { ownership: { store, instanceId } }: StepHost,
  step: Step,
): Promise<string | undefined> {
  const checkpoint = await lastCheckpoint(store, store.database, instanceId, step.name);
  return checkpoint?.phase === "completed" ? checkpoint.key : undefined;
}

async function isAnyGone(products: readonly StoredUse[], find: (place: string) => Promise<unknown>): Promise<boolean> {
  for (const { place, state } of products) if (state !== "past" && !(await find(place))) return true;
  return false;
}

export function withState(uses: readonly StoredUse[], state: StoredUse["state"]): StoredUse[] {
  return uses.map((use) => ({ ...use, state }));
}

/** All of an instance's uses, by place and by visit. */
class Uses {
  readonly #byPlace = new Map<string, StoredUse[]>();
  readonly #byVisit = new Map<string, StoredUse[]>();

  constructor(all: readonly StoredUse[]) {
    for (const use of all) {
      if (!this.#byPlace.get(use.place)?.push(use)) this.#byPlace.set(use.place, [use]);
      if (!this.#byVisit.get(use.visit)?.push(use)) this.#byVisit.set(use.visit, [use]);
    }
  }

  ofVisit(visit: string): readonly StoredUse[] {
    return this.#byVisit.get(visit) ?? [];
  }

  checksOf(place: string): StoredUse[] {
    return this.#byPlace.get(place)?.filter(({ role, state }) => role === "checked" && state === "final") ?? [];
  }

  /** Whether a step has done its work with the file at `place`, or with anything that was made from it. */
  isUsedUp(place: string, seen = new Set<string>()): boolean {
    if (this.#byPlace.get(place)?.some(isConsumed)) return true;
    return this.checksOf(place).some(({ visit }) => {
      if (seen.has(visit)) return false;
      const products = this.ofVisit(visit).filter(({ role }) => role === "made");
      return this.areUsedUp(products, seen.add(visit));
    });
  }

  /** The same for any of a step's products. One that the instance has moved or removed has served its purpose. */
  areUsedUp(products: readonly StoredUse[], seen = new Set<string>()): boolean {
    return products.some(({ place, state }) => state === "past" || this.isUsedUp(place, seen));
  }
}
