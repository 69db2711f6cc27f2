import type { Job } from "../../definition/job.ts";
import type { JobExecution } from "../../domain/job-execution.ts";
import { instanceKey, toStoredParameters } from "../../domain/job-parameters.ts";
import { UNDO_OF, UNDOING, UNDONE, undoJobName } from "../../domain/undo.ts";
import { lastExecutionUnder } from "../../engine/work/same-work.ts";
import { messageOf } from "../../errors/errors.ts";
import { ELSEWHERE } from "../../repository/checkpoints/checkpoint.ts";
import type { Store } from "../../repository/job-repository.ts";
import { replayIn } from "../../repository/replays.ts";
import { repositoryTime } from "../../repository/rows.ts";
import { ownerKey } from "../../repository/undo/step-record.ts";
import { UndoLog } from "../../repository/undo/undo-log.ts";
import {
  forgetExpired,
  keepOf,
  loadFamily,
  loadMember,
  loadVisits,
  markExpired,
  outerOf,
  recordedInstances,
  type Member,
} from "../../repository/undo/undone-instances.ts";
import type { Awaitable } from "../../runtime/awaitable.ts";

/** Finds the definition of the job that an instance ran. */
export type FindJob = (name: string, instanceId: number) => Awaitable<Job | undefined>;

type Family = readonly [Member, ...Member[]];

/** When a family's record expires, in milliseconds: its first instance says for how long after the last of them has run. */
export async function expiryOf(store: Store, family: Family): Promise<number | undefined> {
  const keep = await keepOf(store, family[0].id);
  return keep && keep + Math.max(...family.map(({ ended }) => ended));
}

/** The undoable instance that this one is a part of, and with which alone it is undone and expires. */
export async function ownerOf(store: Store, member: Member): Promise<Member | undefined> {
  const id = (await replayIn(store, store.database, member.id))?.originalId ?? (await outerOf(store, member.id));
  return id === undefined || (await keepOf(store, id)) === undefined ? undefined : loadMember(store, id);
}

export function lastUndoOf(store: Store, { id, job }: Member): Promise<JobExecution | undefined> {
  return lastExecutionUnder(store, undoJobName(job), instanceKey(toStoredParameters({ [UNDO_OF]: id }, [])));
}

interface ExpiryOptions {
  readonly job?: string | undefined;
  readonly jobs?: FindJob | undefined;
  readonly preview?: boolean | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** Removes the records that have expired. Resolves to the instances that still have one, and to why any could not be removed. */
export async function expireUndoRecords(
  store: Store,
  options: ExpiryOptions,
): Promise<{ undoable: number[]; unreached: string[] }> {
  const undoable = new Set(await recordedInstances(store));
  const unreached: string[] = [];
  const now = await repositoryTime(store);
  for (const id of undoable) {
    options.signal?.throwIfAborted();
    try {
      const family = await loadFamily(store, id);
      const [root] = family;
      if (root.job !== (options.job ?? root.job) || (await ownerOf(store, root))) continue;
      if (((await expiryOf(store, family)) ?? 0) > now || (await isBeingUndone(store, root))) continue;
      if (!options.preview) {
        if (!(await markExpired(store, family))) continue;
        for (const log of await logsOf(store, family, options.jobs)) await log.clear(options.signal);
        await forgetExpired(store, family);
      }
      for (const member of family) undoable.delete(member.id);
    } catch (error) {
      options.signal?.throwIfAborted();
      // Another purge may have got there first.
      if ((await keepOf(store, id)) === undefined) continue;
      unreached.push(`The undo record of instance ${id} cannot be removed: ${messageOf(error)}`);
    }
  }
  return { undoable: [...undoable], unreached };
}

async function isBeingUndone(store: Store, root: Member): Promise<boolean> {
  if (root.code !== UNDOING && root.code !== UNDONE) return false;
  const { status = "COMPLETED" } = (await lastUndoOf(store, root)) ?? {};
  return status !== "COMPLETED" && status !== "ABANDONED";
}

async function logsOf(store: Store, family: Family, find: FindJob | undefined): Promise<readonly UndoLog[]> {
  const ids = family.map(({ id }) => id);
  const visits = await loadVisits(store, ids);
  if (!visits.some(({ kind }) => kind.endsWith(ELSEWHERE)))
    return [
      new UndoLog(
        store,
        ids.map((id) => ownerKey(store.id, id)),
      ),
    ];
  const [{ job: name, id }] = family;
  const job = await find?.(name, id);
  if (!job) throw new Error(`it is in a business database, and job "${name}", which says where, cannot be found.`);
  return (await (await import("./undo-plan.ts")).planUndo(store, job, family)).logs;
}
