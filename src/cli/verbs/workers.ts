import { dirname } from "node:path";
import { isRunning } from "../../domain/batch-status.ts";
import { shownParameter } from "../../domain/job-parameters.ts";
import { itemToJson } from "../../domain/reject.ts";
import { onProcessSignal } from "../../engine/process-signals.ts";
import { BatchError } from "../../errors/errors.ts";
import { loadExecutionStates } from "../../repository/history/execution-state.ts";
import { describeOwner } from "../../repository/launches/lease.ts";
import { findQueued, listQueued, cancelQueued } from "../../repository/launches/queued-launches.ts";
import { listWorkers } from "../../repository/launches/workers.ts";
import { owedLaunches } from "../../repository/owed.ts";
import { closeAfter } from "../../runtime/awaitable.ts";
import { enqueue, type EnqueueOptions } from "../../workers/enqueue.ts";
import { startWorker, type RunningWorker, type WorkerOptions } from "../../workers/worker.ts";
import { formatTime, table } from "../display/format.ts";
import { EXIT } from "../exit-codes.ts";
import { loadJob, loadJobs, locateJobFile } from "../job-file.ts";
import { logEntry, logMessage, print, printJson } from "../output.ts";
import { parseParameters } from "../parameter-arguments.ts";
import { openOrCreate, withRepository, type CommonOptions } from "../repository-options.ts";
import { StrayErrors } from "../stray-errors.ts";
import { tuneV8Soon } from "../tune-v8.ts";

export type WorkerVerbOptions = CommonOptions & Pick<WorkerOptions, "queue" | "pool" | "slots" | "lease">;

export async function worker(files: readonly [string, ...string[]], options: WorkerVerbOptions): Promise<number> {
  const strays = new StrayErrors();
  const jobs = await loadJobs(files.map(locateJobFile));
  await strays.check();
  return closeAfter(await openOrCreate(options, dirname(locateJobFile(files[0]))), async (repository) => {
    const running = await startWorker(repository, jobs, { ...options, listeners: [strays.listener], log: logEntry });
    const ending = untilEnded(running, strays);
    tuneV8Soon();
    const names = jobs.map(({ name }) => name).join(", ");
    logMessage("info", `Serving ${names} from ${running.queue}. Repository: ${repository.location}`);
    return ending;
  });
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

export interface EnqueueVerbOptions extends CommonOptions, EnqueueOptions {
  readonly job?: string;
}

export async function enqueueJob(file: string, args: readonly string[], options: EnqueueVerbOptions): Promise<void> {
  const path = locateJobFile(file);
  const job = await loadJob(path, options.job);
  const params = await parseParameters(job, args);
  const repository = await openOrCreate(options, dirname(path));
  await enqueue(repository, job, params, options).finally(() => repository.close());
  if (options.json) await printJson({ job: job.name, status: "QUEUED", repository: repository.location });
  else await print([`Job "${job.name}" is queued in ${repository.location}.`]);
}

/** Cancels a queued launch that no worker is running. Once this has succeeded, none starts it. */
export function dequeue(id: string, options: CommonOptions): Promise<unknown> {
  return withRepository(options, async (store) => {
    for (;;) {
      const queued = await findQueued(store, id);
      if (!queued) throw new BatchError("NOT_FOUND", `No launch ${id} is queued. "batchwright workers" lists them.`);
      const { job, executionId } = queued;
      const [last] = await loadExecutionStates(store, executionId === null ? [] : [executionId]);
      if (last && isRunning(last.status) && last.state !== "CRASHED") {
        const advice = `To end it: batchwright stop ${last.id}`;
        throw new BatchError("INVALID_OPERATION", `A worker runs job "${job}" as execution ${last.id}. ${advice}`);
      }
      if (!(await cancelQueued(store, queued))) continue;
      return options.json ? printJson({ id, job, status: "CANCELLED" }) : print([`Job "${job}" is no longer queued.`]);
    }
  });
}

export function workers(options: CommonOptions): Promise<unknown> {
  return withRepository(options, async (store) => {
    const found = await listWorkers(store);
    const launches = await listQueued(store);
    const reasons = new Map((await owedLaunches(store)).map(({ launch, owed }) => [launch.id, owed.reason]));
    const queued = launches.map(({ id, job, version, pool, executionId, createTime, parameters }) => {
      const shown = Object.fromEntries(parameters.map((each) => [each.name, shownParameter(each)]));
      return { id, job, version, pool, executionId, createTime, parameters: shown, reason: reasons.get(id) ?? null };
    });
    if (options.json) return printJson({ workers: found, queued });
    const workerRows = found.map((each) => ({
      Worker: describeOwner(each),
      Status: each.status,
      Pool: each.pool,
      Busy: { figure: `${each.busy}/${each.slots}` },
      "Last seen": formatTime(each.lastSeen),
      Jobs: each.jobs.map((job) => `${job} (${each.versions[job]})`).join(", "),
    }));
    const launchRows = queued.map((each) => ({
      Launch: each.id,
      "Queued job": `${each.job} (${each.version})`,
      Pool: each.pool,
      Since: formatTime(each.createTime),
      Execution: { figure: String(each.executionId ?? "") },
      Parameters: itemToJson(each.parameters),
      Waits: each.reason ?? "",
    }));
    return print([
      ...(found.length > 0 ? table(workerRows) : [`No worker serves ${store.location}.`]),
      ...(queued.length > 0 ? ["", ...table(launchRows)] : []),
    ]);
  });
}
