import { checkJob } from "../../definition/checks/job-checks.ts";
import type { Job } from "../../definition/job.ts";
import { DryRunFailedError, type DryRunReport } from "../../domain/dry-run.ts";
import type { JobParameters } from "../../domain/job-parameters.ts";
import { JobFailedError, JobStoppedError } from "../../domain/launch-errors.ts";
import type { DatabaseRef } from "../../domain/transaction.ts";
import type { RepositoryOptions } from "../../repository/job-repository.ts";
import { openScratchRepository } from "../../repository/scratch-repository.ts";
import { copyWatermarks } from "../../repository/watermarks.ts";
import { closeAfter } from "../../runtime/awaitable.ts";
import { FileOverlay } from "../../stores/file-overlay.ts";
import { checkWhole } from "../../values/option-checks.ts";
import { Abort, Cancellation } from "../abort.ts";
import { launchParameters } from "../launch-parameters.ts";
import { environmentOf, launch, type EnvironmentOptions, type RunningJob } from "../launch.ts";
import type { DryRunOptions } from "./dry-run-options.ts";
import { checkDeclared, Rehearsal } from "./rehearsal.ts";
import { reportOf } from "./report.ts";
import { Samples } from "./samples.ts";

export interface DryRunSetting extends Pick<EnvironmentOptions, "log" | "listeners"> {
  /** Where the real repository is. It need not exist. */
  readonly source: DatabaseRef["source"];
  readonly repository: RepositoryOptions;
  readonly onStart?: (running: RunningJob) => void;
}

const [DEFAULT_SAMPLES, MOST_SAMPLES] = [3, 100];

/** Launches a job as usual, but with a scratch repository, sandboxes for its databases and an overlay for its files. */
export async function dryRun(
  setting: DryRunSetting,
  job: Job,
  given: JobParameters,
  { limit, samples: count = DEFAULT_SAMPLES, next, signal }: DryRunOptions,
): Promise<DryRunReport> {
  checkJob(job);
  checkDeclared(job);
  if (limit !== undefined) checkWhole(limit, 1, Number.MAX_SAFE_INTEGER, "A dry run's limit");
  checkWhole(count, 0, MOST_SAMPLES, "A dry run's samples");
  const scratch = await openScratchRepository(setting.source, setting.repository);
  const [overlay, samples] = [new FileOverlay(), new Samples(count)];
  const rehearsal = new Rehearsal(scratch, overlay, samples, limit);
  const abort = new Abort().follow(signal, () => new Cancellation("The dry run was cancelled."));
  const stop = new Abort(abort.signal);
  return closeAfter(scratch.store, async (store) => {
    const listeners = [...(setting.listeners ?? []), rehearsal.listener];
    const environment = { ...environmentOf(store, { log: setting.log, listeners }), rehearsal };
    if (scratch.history) await copyWatermarks(scratch.history, store);
    const parameters = await launchParameters(scratch.history ?? store, job, given, { next });
    const running = await launch(environment, job, parameters, { stop, abort });
    setting.onStart?.(running);
    const report = (): Promise<DryRunReport> => {
      // Whoever has a report takes it that nothing was changed.
      for (const sandbox of scratch.sandboxes) sandbox.checkUnchanged();
      return reportOf(store, running.executionId, { samples, overlay, limit });
    };
    return running.completion.then(report, async (error: unknown) => {
      if (!(error instanceof JobFailedError || error instanceof JobStoppedError)) throw error;
      throw new DryRunFailedError(await report(), error.cause);
    });
  }).finally(() => {
    rehearsal.close();
    stop.release();
    abort.release();
  });
}
