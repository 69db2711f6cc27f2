import { allSteps } from "../../definition/flow-graph.ts";
import { isConsumed, type InputUse } from "../../domain/inputs.ts";
import type { JobExecution } from "../../domain/job-execution.ts";
import { BatchError, InputChangedError } from "../../errors/errors.ts";
import { ELSEWHERE, lastCheckpoint } from "../../repository/checkpoints/checkpoint.ts";
import { takenBy, type ArrivalRow } from "../../repository/inbox/arrivals.ts";
import { InputRecord } from "../../repository/inputs.ts";
import type { Store } from "../../repository/job-repository.ts";
import { isSupervised, type LaunchCondition } from "../../repository/launches/launch.ts";
import { mayHaveWritten, writesElsewhere } from "../../repository/launches/work.ts";
import { withNested } from "../../repository/owed.ts";
import { placeOf } from "../../stores/paths.ts";
import { decode } from "../../values/codec.ts";
import { kindOf } from "../chunk/chunk-loop.ts";
import { alreadyComplete, readerScope, type Launch } from "./refusal.ts";

/** A launch of a job that has an inbox. */
export interface FileLaunch extends Omit<Launch, "key"> {
  readonly resumes: string | undefined;
  readonly condition: LaunchCondition | undefined;
  /** The identifying parameters that were not given. */
  readonly defaults: readonly string[] | undefined;
  /** For a nested job, the instance whose record of inputs it shares. */
  readonly outermostId: number | undefined;
}

interface Content {
  readonly place: string;
  readonly digest: string;
  readonly row: ArrivalRow | undefined;
}

export function isOver({ status }: JobExecution): boolean {
  return status === "COMPLETED" || status === "ABANDONED";
}

export async function usesBy(store: Store, { instance }: JobExecution, place: string): Promise<InputUse[]> {
  return (await InputRecord.around(store, instance.id)).at([place]);
}

/** Whether an instance has moved its file away, or has read all of it and is not in the middle of reading it again. */
export async function isDoneWith(store: Store, last: JobExecution, place: string): Promise<boolean> {
  const uses = await usesBy(store, last, place);
  if (uses.some(({ role, state }) => role === "read" && state === "open")) return false;
  return uses.some((use) => isConsumed(use) || use.role === "moved" || use.role === "made");
}

/**
 * What content that no instance has claimed is to the last instance of its name. It is `new` unless that instance is
 * in the middle of its file. Then it may be that file `mended`, and as a new file it would repeat what is committed.
 */
export async function relationTo(
  store: Store,
  earlier: JobExecution,
  { place, digest, row }: Content,
  launch: FileLaunch,
): Promise<"new" | "same" | "mended"> {
  const uses = await usesBy(store, earlier, place);
  // The job may have rewritten the file itself, or have read it before it had an inbox.
  if (uses.some((use) => use.digest === digest)) return "same";
  if (
    earlier.status === "COMPLETED" &&
    uses.length === 0 &&
    !(await takenBy(store, launch.job.name, earlier.instance.key))
  ) {
    return relationToUnrecorded(store, earlier, place, launch);
  }
  if (isOver(earlier) || (await isDoneWith(store, earlier, place))) return "new";

  const isByHand = !isSupervised(launch);
  if (!isByHand && row?.state !== "ready") throw replacedFile(place, "It is looked at again once it is whole.");
  const fit = uses.some(isConsumed) ? false : await fitsCommitted(store, earlier, place, launch);
  if (fit ?? isByHand) return "mended";
  if (fit === undefined && !(await hasCommitted(store, earlier))) return "new";
  const restart =
    fit === undefined ? "restart it if this is that file mended" : "put back the file that it had and restart it";
  throw new InputChangedError(
    `Execution ${earlier.id} is unfinished, and may have committed records of an earlier ${place}, which this file ` +
      `could repeat. Either ${restart}, or abandon it, and this is loaded whole as a new file.`,
  );
}

/** For an instance that completed before its job had an inbox, and has no record of its inputs. */
async function relationToUnrecorded(
  store: Store,
  earlier: JobExecution,
  place: string,
  launch: FileLaunch,
): Promise<"new" | "same"> {
  const { changedInputs, mayHaveNewInput } = await alreadyComplete(store, earlier, {
    ...launch,
    key: earlier.instance.key,
  });
  if (changedInputs.length > 0) return "new";
  const canTell = allSteps(launch.graph).some(
    (step) => step.type === "chunk" && step.reader.changedInput !== undefined,
  );
  if (canTell && !mayHaveNewInput) return "same";
  throw new BatchError(
    "ALREADY_COMPLETE",
    `Execution ${earlier.id} has loaded a file ${place}, and it cannot be told whether it was this one. ` +
      `If it was not, launch the job with --next. If it was: batchwright abandon --files ${launch.job.name}`,
  );
}

/** Whether the file begins with what the instance's readers have committed of it. Undefined if none can say. */
async function fitsCommitted(
  store: Store,
  last: JobExecution,
  place: string,
  launch: FileLaunch,
): Promise<boolean | undefined> {
  let fit: true | undefined;
  for (const step of allSteps(launch.graph)) {
    if (step.type !== "chunk" || !step.reader.changedInput) continue;
    if (!step.reader.inputs?.some((input) => typeof input === "string" && placeOf(input) === place)) continue;
    const checkpoint = await lastCheckpoint(store, store.database, last.instance.id, step.name);
    if (!checkpoint?.totals.read || checkpoint.kind.replace(ELSEWHERE, "") !== kindOf(step)) continue;
    const scope = await readerScope(store, last, { step, name: step.name }, checkpoint, launch);
    try {
      await (await step.reader.open(decode(checkpoint.position), scope)).close?.();
      fit = true;
    } catch (error) {
      if (error instanceof InputChangedError) return false;
      throw error;
    }
  }
  return fit;
}

async function hasCommitted(store: Store, { instance }: JobExecution): Promise<boolean> {
  for (const id of await withNested(store, instance.id)) {
    if ((await mayHaveWritten(store, id)) || (await writesElsewhere(store, id))) return true;
  }
  return false;
}

export function replacedFile(place: string, wayOn: string): InputChangedError {
  return new InputChangedError(`${place} is no longer the file with which this instance began. ${wayOn}`);
}
