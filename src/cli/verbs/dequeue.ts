import { isRunning } from "../../domain/batch-status.ts";
import { BatchError } from "../../errors/errors.ts";
import { storeOf } from "../../repository/job-repository.ts";
import { QueuedLaunches } from "../../repository/launches/queued-launches.ts";
import { loadStandings } from "../../repository/history/standings.ts";
import { print, printJson } from "../output.ts";
import { withRepository, type CommonOptions } from "../repository-options.ts";

/** Cancels a queued launch that no worker is running. Once this has succeeded, none starts it. */
export function dequeue(id: string, options: CommonOptions): Promise<unknown> {
  return withRepository(options, async (repository) => {
    const store = storeOf(repository);
    const launches = new QueuedLaunches(store);
    for (;;) {
      const queued = await launches.find(id);
      if (!queued) throw new BatchError("NOT_FOUND", `No launch ${id} is queued. "batchwright workers" lists them.`);
      const { job, executionId } = queued;
      const [last] = await loadStandings(store, executionId === null ? [] : [executionId]);
      if (last && isRunning(last.status) && last.state !== "CRASHED") {
        const advice = `To end it: batchwright stop ${last.id}`;
        throw new BatchError("INVALID_OPERATION", `A worker runs job "${job}" as execution ${last.id}. ${advice}`);
      }
      if (!(await launches.remove(queued))) continue;
      return options.json ? printJson({ id, job, status: "CANCELLED" }) : print([`Job "${job}" is no longer queued.`]);
    }
  });
}
