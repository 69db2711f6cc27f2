import { inTurns, noteEnd, type Crew } from "./crew.ts";
import { runPartition } from "./partition-run.ts";

/** Runs partitions in the job's own thread. */
export function localCrew(size: number): Crew {
  return {
    size,
    needs: { steps: size },
    work(shift) {
      const { job } = shift.run;
      const { step, locks, stopping, signal } = shift;
      const host = { ...job, store: job.ownership.store, step, locks, stopping, signal };
      return inTurns(shift, size, async (partition) => {
        const result = await runPartition(host, partition);
        if (result) noteEnd(shift, partition, result);
      });
    },
  };
}
