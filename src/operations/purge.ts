import { randomBytes } from "node:crypto";
import { open, rename, rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { BatchError, messageOf } from "../errors/errors.ts";
import { purgeAlerts } from "../repository/alerts/deliveries.ts";
import { purgeArrivals } from "../repository/inbox/arrivals.ts";
import { storeOf, type JobRepository, type Store } from "../repository/job-repository.ts";
import { exportHistory, findExpired, remove, type Expired } from "../repository/retention.ts";
import { repositoryTime } from "../repository/rows.ts";
import { closeAfter, settled } from "../runtime/awaitable.ts";
import { makeDirectory, syncDirectory } from "../stores/local-disk.ts";
import { ageMilliseconds, type Duration } from "../values/duration.ts";
import { removeLeftovers, type JobStores } from "./leftovers.ts";
import { expireUndoRecords, type FindJob } from "./undo/expiry.ts";

export interface RetentionPolicy {
  /** How long after it has completed or been abandoned an instance is purged, as in `"90d"`. */
  readonly olderThan: Duration;
  /** A directory to which every row is written, as JSON Lines, before it is deleted. */
  readonly archive?: string | undefined;
  /** Purges only this job. */
  readonly job?: string | undefined;
  /** The jobs' own stores, from which the uploads that their instances have left are removed. */
  readonly stores?: JobStores | undefined;
  /** Finds an undoable job that writes to a business database. Only its definition says where its expired record is. */
  readonly jobs?: FindJob | undefined;
}

export interface PurgeOptions extends RetentionPolicy {
  /** Only counts. */
  readonly preview?: boolean | undefined;
  /** Ends the purge after the transaction in hand. */
  readonly signal?: AbortSignal | undefined;
}

export interface PurgeCounts {
  readonly instances: number;
  readonly executions: number;
}

/** What was purged or, in a preview, would be. */
export interface PurgeReport extends PurgeCounts {
  readonly before: Date;
  readonly jobs: readonly (PurgeCounts & { readonly job: string })[];
  /** How many instances are as old, but are running, can be restarted or undone, owe messages or alerts, are ahead of a watermark, or ran inside an unfinished job. */
  readonly kept: number;
  /** The uploads and undo records that could not be removed, if there are any. Their instances stay, for the next purge. */
  readonly unreached?: readonly string[];
}

const EXECUTIONS_AT_A_TIME = 200;
const EXECUTIONS_IN_A_FILE = 5000;

/** Deletes the history of old instances that have ended for good. It may be killed, and may run beside jobs and other purges. */
export async function purge(repository: JobRepository, options: PurgeOptions): Promise<PurgeReport> {
  const store = storeOf(repository);
  const age = ageMilliseconds(options.olderThan, "The age at which to purge");
  const before = Math.max(0, (await repositoryTime(store)) - age);
  const byJob = new Map<string, PurgeCounts>();
  const count = (instances: readonly Expired[]): void => {
    for (const { job, executionIds } of instances) {
      const { instances = 0, executions = 0 } = byJob.get(job) ?? {};
      byJob.set(job, { instances: instances + 1, executions: executions + executionIds.length });
    }
  };

  let kept = 0;
  const { undoable, unreached } = await expireUndoRecords(store, options);
  for await (const page of findExpired(store, before, options.job, undoable)) {
    options.signal?.throwIfAborted();
    kept += page.kept;
    if (options.preview) count(page.expired);
    if (options.preview || page.expired.length === 0) continue;
    const left = await removeLeftovers(store, page.expired, options.stores);
    unreached.push(...left.map(({ message }) => message));
    const cleared = page.expired.filter(({ id }) => !left.some(({ instanceId }) => instanceId === id));
    for (const group of inGroups(cleared, EXECUTIONS_IN_A_FILE)) {
      if (options.archive !== undefined) await archive(store, group, options.archive);
      for (const batch of inGroups(group, EXECUTIONS_AT_A_TIME)) count(await remove(store, batch, options.signal));
    }
  }

  if (!options.preview) await purgeArrivals(store, before, options.job);
  if (!options.preview) await purgeAlerts(store, before, options.job);

  const jobs = [...byJob].map(([job, counts]) => ({ job, ...counts })).sort((a, b) => (a.job < b.job ? -1 : 1));
  const total = (what: keyof PurgeCounts): number => jobs.reduce((sum, job) => sum + job[what], 0);
  return {
    before: new Date(before),
    instances: total("instances"),
    executions: total("executions"),
    kept,
    jobs,
    ...(unreached.length > 0 && { unreached }),
  };
}

/** Each group is closed by the instance that brings it to `executions`. */
function* inGroups(instances: readonly Expired[], executions: number): Generator<Expired[]> {
  let group: Expired[] = [];
  let size = 0;
  for (const instance of instances) {
    group.push(instance);
    size += instance.executionIds.length;
    if (size < executions) continue;
    yield group;
    [group, size] = [[], 0];
  }
  if (group.length > 0) yield group;
}

/** Writes every row of some instances to a new file. It resolves once that file is whole, and would outlast a power cut. */
export async function archive(store: Store, instances: readonly Expired[], directory: string): Promise<void> {
  // Two purgers, or one after a kill, may archive the same instances. Neither may replace the other's file.
  const name = `instances-${instances[0]?.id}-${instances.at(-1)?.id}-${randomBytes(4).toString("hex")}.jsonl`;
  const partial = join(directory, `.${name}.partial`);
  try {
    await makeDirectory(resolve(directory));
    await closeAfter(await open(partial, "wx", 0o600), async (file) => {
      for await (const lines of exportHistory(store, instances)) await file.appendFile(lines);
      await file.sync();
    });
    await rename(partial, join(directory, name));
    await syncDirectory(directory);
  } catch (cause) {
    await settled(rm(partial));
    throw new BatchError(
      "ARCHIVE_FAILED",
      `Cannot archive to ${directory}, so nothing more is purged: ${messageOf(cause)}`,
      { cause },
    );
  }
}
