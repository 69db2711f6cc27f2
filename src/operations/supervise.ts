import { setTimeout as sleep } from "node:timers/promises";
import { settled, untilAborted } from "../runtime/awaitable.ts";
import { ageMilliseconds, milliseconds, type Duration } from "../values/duration.ts";
import { messageOf } from "../errors/errors.ts";
import { createLog, type LogEntry } from "../secrets/log.ts";
import { settlesWithin } from "../engine/abort.ts";
import { storeOf, type JobRepository, type Store } from "../repository/job-repository.ts";
import { findCandidates } from "../repository/launches/crashes.ts";
import { ownerState, readLease } from "../repository/launches/lease.ts";
import { Alerter, type AlertOptions } from "./alerts/alerter.ts";
import { AutoResume } from "./auto-resume.ts";
import { advanceBackfills } from "./backfill/accepted.ts";
import { hasInbox } from "./inbox/look.ts";
import { Poller } from "./inbox/poller.ts";
import type { JobRunner } from "./job-runner.ts";
import type { JobStores } from "./leftovers.ts";
import { purge, type RetentionPolicy } from "./purge.ts";
import { Scheduler } from "./scheduler.ts";

export interface SuperviseOptions extends Pick<AlertOptions, "dashboardUrl"> {
  readonly log: (entry: LogEntry) => void;
  /** Whether to start the runs of the jobs' schedules. Default true. */
  readonly schedules?: boolean | undefined;
  /** Whether to start the files that arrive in the jobs' inboxes. Default true. */
  readonly inboxes?: boolean | undefined;
  /** How long to wait between two listings of an inbox. Default `"5s"`. */
  readonly pollEvery?: Duration | undefined;
  /** Whether to resume executions whose processes have died. Default true. */
  readonly autoResume?: boolean | undefined;
  /** Purges history and logs at the start and then every hour. The default is to keep everything. */
  readonly retention?: RetentionPolicy | undefined;
}

export interface Supervisor {
  /** Resolves once nothing more will be launched or deleted. The jobs that run, or are starting, go on. */
  stop(): Promise<void>;
}

const SCHEDULE_EVERY_MS = 250;
const RESUME_EVERY_MS = 1000;
const ALERT_EVERY_MS = 1000;
const PURGE_EVERY_MS = 3_600_000;
const RETRY_AFTER_MS = 5000;
/** One job whose launch is slow, or hangs, must not hold up the others for longer. */
const ROUND_MS = 2000;

/** Runs the scheduler, the inboxes, auto-resume, the alerts and the standing purge until it is stopped. Each outlasts a database outage. */
export async function supervise(
  repository: JobRepository,
  runner: JobRunner,
  options: SuperviseOptions,
): Promise<Supervisor> {
  const { log: sink, schedules = true, inboxes = true, autoResume = true, retention } = options;
  const pollEvery = milliseconds(options.pollEvery ?? "5s", "The time between polls");
  if (retention) ageMilliseconds(retention.olderThan, "The age at which to purge");
  const stopping = new AbortController();
  const { signal } = stopping;
  const alerting = [...runner.jobs.values()].filter(({ alerts }) => alerts);
  const alerter = alerting.length > 0 ? new Alerter(repository, alerting, { ...options, signal }) : undefined;
  const scheduler = schedules ? new Scheduler(repository, runner, { log: sink, autoResume }) : undefined;
  await scheduler?.register();

  const log = createLog(sink, {});
  async function repeat(what: string, interval: number, work: () => Promise<unknown>, limit?: number): Promise<void> {
    while (!signal.aborted) {
      let wait = interval;
      const round = work().catch((error: unknown) => {
        if (!signal.aborted) log.error(`${what} failed, and will try again: ${messageOf(error)}`);
        wait = Math.max(RETRY_AFTER_MS, interval / 60);
      });
      await (limit === undefined ? round : settlesWithin(round, limit));
      await settled(sleep(wait, undefined, { signal }));
    }
  }

  const loops: Promise<void>[] = [];
  if (scheduler) loops.push(repeat("The scheduler", SCHEDULE_EVERY_MS, () => scheduler.startDue(), ROUND_MS));
  for (const job of inboxes ? [...runner.jobs.values()].filter(hasInbox) : []) {
    const store = storeOf(repository);
    const isBusy = (): Promise<boolean> => isRunning(store, job.name, autoResume);
    const poller = new Poller(store, job, runner, { log: sink, signal, isBusy });
    // Apart, so that files are seen to arrive, and come to rest, while an earlier one is being loaded.
    loops.push(repeat(`Listing the inbox of job "${job.name}"`, pollEvery, () => untilAborted(poller.look(), signal)));
    loops.push(repeat(`The inbox of job "${job.name}"`, RESUME_EVERY_MS, () => untilAborted(poller.drain(), signal)));
  }
  if (autoResume && runner.jobs.size > 0) {
    const resumer = new AutoResume(repository, runner, { log: sink });
    loops.push(repeat("Auto-resume", RESUME_EVERY_MS, () => resumer.resumeCrashed(), ROUND_MS));
  }
  if (autoResume && runner.jobs.size > 0) {
    loops.push(
      repeat("Backfilling", RESUME_EVERY_MS, () => advanceBackfills(storeOf(repository), runner, log), ROUND_MS),
    );
  }
  if (alerter) {
    loops.push(repeat("Looking for alerts", ALERT_EVERY_MS, () => alerter.raise()));
    loops.push(repeat("Sending alerts", ALERT_EVERY_MS, () => alerter.deliver()));
  }
  if (retention) {
    const purgeOnce = async (): Promise<void> => {
      const stores: JobStores = retention.stores ?? ((job) => runner.jobs.get(job)?.stores);
      const {
        instances,
        executions,
        before,
        unreached = [],
      } = await purge(repository, { jobs: (job) => runner.jobs.get(job), ...retention, stores, signal });
      for (const message of unreached) log.warn(message);
      if (instances > 0) log.info(`Purged the history older than ${retention.olderThan}.`, { instances, executions });
      await runner.clearLogs(before);
    };
    loops.push(repeat("The purge", PURGE_EVERY_MS, purgeOnce));
  }
  return {
    async stop() {
      stopping.abort();
      await Promise.all(loops);
    },
  };
}

/** Whether a job has a run going. One that has crashed counts, if it is going to be resumed. */
async function isRunning(store: Store, name: string, autoResume: boolean): Promise<boolean> {
  for (const { job, instanceId, executionId, lastId } of await findCandidates(store)) {
    if (job !== name || executionId !== lastId) continue;
    const lease = await readLease(store, instanceId);
    if (autoResume || (lease && ownerState(lease) === "alive")) return true;
  }
  return false;
}
