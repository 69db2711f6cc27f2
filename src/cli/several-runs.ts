import type { LauncherOptions } from "../engine/job-launcher.ts";
import { leaseMilliseconds, type RunningJob } from "../engine/launch.ts";
import type { JobRepository } from "../repository/job-repository.ts";
import { closeAfter } from "../runtime/awaitable.ts";
import { EXIT } from "./exit-codes.ts";
import { loadTelemetry, type ForegroundOptions } from "./foreground.ts";
import { logEntry, logMessage, reserveStandardOutput } from "./output.ts";
import { openOrCreate } from "./repository-options.ts";
import { StrayErrors } from "./stray-errors.ts";
import { tuneV8Soon } from "./tune-v8.ts";

/** What to launch jobs with. `onStart` must be told of each. */
type Launching = LauncherOptions & { readonly onStart: (running: RunningJob) => void };

/** Opens the repository that is the default `near` a job's file, for as long as `work` takes. */
type WithRepository = <T>(
  near: string,
  work: (repository: JobRepository, launching: Launching) => Promise<T>,
) => Promise<T>;

/** Carries out a verb that runs any number of jobs in this process, and resolves to its exit code. */
export async function runSeveral(
  options: ForegroundOptions,
  verb: (open: WithRepository) => Promise<number>,
): Promise<number> {
  const strays = new StrayErrors();
  if (options.json) reserveStandardOutput();
  // Until the verb has ended, an exit is one that a job's code has caused.
  const onEarlyExit = (): void => void (process.exitCode ||= EXIT.failed);
  process.on("exit", onEarlyExit);
  const telemetry = options.telemetry ? await loadTelemetry(options.telemetry) : undefined;

  // Nothing tells whose a stray error is, so it fails all that run at the time.
  const running = new Map<number, RunningJob>();
  const guard = (): void => strays.guard({ fail: (error) => running.forEach((each) => each.fail(error)) });
  const onSettled = ({ executionId }: { readonly executionId: number }): void => {
    running.delete(executionId);
    if (running.size === 0) strays.reset();
  };
  const launching: Launching = {
    lease: options.lease,
    log: logEntry,
    listeners: [...(telemetry ? [telemetry.listener] : []), strays.listener, { onSettled }],
    onStart: (started) => (running.set(started.executionId, started), guard()),
  };
  try {
    return await verb(async (near, work) => {
      if (options.lease !== undefined) leaseMilliseconds(options.lease);
      await strays.check();
      return closeAfter(await openOrCreate(options, near), (repository) => {
        logMessage("info", `Repository: ${repository.location}`);
        tuneV8Soon();
        return work(repository, launching);
      });
    });
  } finally {
    process.off("exit", onEarlyExit);
    await telemetry?.shutdown();
  }
}
