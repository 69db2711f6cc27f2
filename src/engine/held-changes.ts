import type { DatabaseTransaction } from "../database/database-transaction.ts";
import type { Store } from "../repository/job-repository.ts";
import { changeTrail, type TrailChanges } from "../repository/launches/trail.ts";

/** What takes a restart past a `stop()`, or back from a `fail()`, on the trail of this job or of one nested in it. */
export interface HeldChange {
  readonly cause: "stop" | "fail";
  readonly instanceId: number;
  readonly changes: TrailChanges;
}

/**
 * Changes that wait for the ending which they stand for, and commit with it: that of the outermost job, or of a step
 * whose failure a branch takes. Until then, a rerun after a crash comes to the same stop or failure again.
 */
export class HeldChanges {
  #held: { readonly place: string; readonly change: HeldChange }[] = [];

  /** `place` is where in the flow the changes arose. */
  hold(place: string, changes: readonly HeldChange[]): void {
    this.#held.push(...changes.map((change) => ({ place, change })));
  }

  /** Those of a step or job that has ended, whose places start with `prefix`. A stop counts as made only if `hasStopped`. */
  release(prefix: string, hasStopped: boolean): HeldChange[] {
    const within = this.#held.filter(({ place }) => place.startsWith(prefix));
    this.#held = this.#held.filter((each) => !within.includes(each));
    return within.map(({ change }) => change).filter(({ cause }) => hasStopped || cause !== "stop");
  }
}

export function storeChanges(store: Store, tx: DatabaseTransaction, released: readonly HeldChange[]): void {
  for (const { instanceId, changes } of released) changeTrail(store, tx, instanceId, changes);
}
