import { inTurns, type Crew } from "./crew.ts";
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
        if (result?.status === "FAILED") shift.failed(partition.number, result.error);
        // A partition's commit can learn of a stop before the job's heartbeat does.
        if (result?.status === "STOPPED" && !stopping.aborted && !signal.aborted) job.stop();
      });
    },
  };
}
