import { ownerOf } from "../domain/staged-outputs.ts";
import { messageOf } from "../errors/errors.ts";
import type { Store } from "../repository/job-repository.ts";
import { dropSegments, forgetLeftover } from "../repository/staged-outputs.ts";
import type { Awaitable } from "../runtime/awaitable.ts";
import type { Stores } from "../stores/file-store.ts";
import { storeOf } from "../stores/store-of.ts";

/** The `stores` of the jobs that have their own, or a function that finds them for an instance of a job. */
export type JobStores = Stores | ((job: string, instanceId: number) => Awaitable<Stores | undefined>);

/** An upload that could not be removed. It stays on record, for the next attempt. */
export interface Unreached {
  readonly instanceId: number;
  /** Its output's URL, and the reason. */
  readonly message: string;
}

/** Removes what instances that will never run again have staged for remote outputs, in the repository and the stores. */
export async function removeLeftovers(
  store: Store,
  instances: readonly { readonly id: number; readonly job: string }[],
  own: JobStores | undefined,
): Promise<Unreached[]> {
  const unreached: Unreached[] = [];
  const jobs = new Map(instances.map(({ id, job }) => [id, job]));
  for (const leftover of await dropSegments(store, [...jobs.keys()])) {
    const { instanceId, place, stepKey } = leftover;
    try {
      const stores = typeof own === "function" ? await own(jobs.get(instanceId) ?? "", instanceId) : own;
      await storeOf(place, { stores }).discard(place, { owner: ownerOf(place, stepKey), epoch: Infinity });
      await forgetLeftover(store, leftover);
    } catch (error) {
      unreached.push({ instanceId, message: `The upload for ${place} cannot be removed: ${messageOf(error)}` });
    }
  }
  return unreached;
}
