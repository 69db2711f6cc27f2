import { messageOf } from "../errors/errors.ts";
import type { Store } from "../repository/job-repository.ts";
import { dropSegments, forgetLeftover } from "../repository/staged-outputs.ts";
import { discardUploads, recordStray, straysOf, type Stray } from "../repository/stray-uploads.ts";
import { settled, type Awaitable } from "../runtime/awaitable.ts";
import type { Stores } from "../stores/file-store.ts";
import { isRemote } from "../stores/paths.ts";

/** The `stores` of the jobs that have their own, or a function that finds them for an instance of a job. */
export type JobStores = Stores | ((job: string, instanceId: number) => Awaitable<Stores | undefined>);

/** An upload that could not be removed. It stays on record, for the next attempt. */
export interface Unreached {
  readonly instanceId: number;
  /** Its output's URL, and the reason. */
  readonly message: string;
}

const AFTER_ALL_EPOCHS = Number.MAX_SAFE_INTEGER;

/** Removes what instances that will never run again have staged for remote outputs, in the repository and the stores. */
export async function removeLeftovers(
  store: Store,
  instances: readonly { readonly id: number; readonly job: string }[],
  own: JobStores | undefined,
): Promise<Unreached[]> {
  const unreached: Unreached[] = [];
  const jobs = new Map(instances.map(({ id, job }) => [id, job]));
  const discard = async (stray: Stray): Promise<void> => {
    const { instanceId } = stray;
    await discardUploads(stray, typeof own === "function" ? await own(jobs.get(instanceId) ?? "", instanceId) : own);
  };
  // These have been cleaned up before, so a store that is gone by now keeps no instance from its purge.
  for (const stray of await straysOf(store, [...jobs.keys()])) await settled(discard(stray));
  for (const leftover of await dropSegments(store, [...jobs.keys()])) {
    const { instanceId, place } = leftover;
    try {
      if (isRemote(place)) {
        await discard({ ...leftover, epoch: AFTER_ALL_EPOCHS });
        await recordStray(store, leftover, AFTER_ALL_EPOCHS);
      }
      await forgetLeftover(store, leftover);
    } catch (error) {
      unreached.push({ instanceId, message: `The upload for ${place} cannot be removed: ${messageOf(error)}` });
    }
  }
  return unreached;
}
