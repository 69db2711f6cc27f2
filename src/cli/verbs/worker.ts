import { dirname } from "node:path";
import { onProcessSignal } from "../../engine/process-signals.ts";
import { startWorker, type RunningWorker, type WorkerOptions } from "../../workers/worker.ts";
import { EXIT } from "../exit-codes.ts";
import { loadJobs, locateJobFile } from "../job-file.ts";
import { logEntry, logMessage } from "../output.ts";
import { openOrCreate, type CommonOptions } from "../repository-options.ts";
import { StrayErrors } from "../stray-errors.ts";
import { tuneHeapSoon } from "../tune-heap.ts";

export type WorkerVerbOptions = CommonOptions & Pick<WorkerOptions, "queue" | "pool" | "slots" | "lease">;

export async function worker(files: readonly [string, ...string[]], options: WorkerVerbOptions): Promise<number> {
  const strays = new StrayErrors();
  const jobs = await loadJobs(files.map(locateJobFile));
  await strays.check();
  const repository = await openOrCreate(options, dirname(locateJobFile(files[0])));
  try {
    const running = await startWorker(repository, jobs, {
      ...options,
      listeners: [strays.listener],
      log: logEntry,
    });
    const ending = untilEnded(running, strays);
    tuneHeapSoon();
    const names = jobs.map(({ name }) => name).join(", ");
    logMessage("info", `Serving ${names} from ${running.queue}. Repository: ${repository.location}`);
    return await ending;
  } finally {
    await repository.close();
  }
}

/** Ends the worker at a signal, or at an uncaught error, after which the process is not safe to give more work. */
function untilEnded(running: RunningWorker, strays: StrayErrors): Promise<number> {
  return new Promise((resolve, reject) => {
    let signals = 0;
    const end = (ending: Promise<void>, code: number): void => void ending.then(() => resolve(code), reject);
    onProcessSignal((signal) => {
      logMessage("info", `Got ${signal}. The first drains after the chunks in hand, and a second rolls those back.`);
      end(signals++ === 0 ? running.drain() : running.abort(), EXIT.completed);
    });
    strays.guard({ fail: (error) => end(running.abort(error), EXIT.failed) });
  });
}
