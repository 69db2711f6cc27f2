import type { DatabaseTransaction } from "../../database/database-transaction.ts";
import type { Inbox } from "../../definition/inbox.ts";
import { storedParameters } from "../../definition/job.ts";
import { CRASHED } from "../../domain/exit-status.ts";
import type { OpenedInput } from "../../domain/inputs.ts";
import type { JobExecution } from "../../domain/job-execution.ts";
import { fromStoredParameters, RUN_ID } from "../../domain/job-parameters.ts";
import { JobInstanceAlreadyCompleteError } from "../../domain/launch-errors.ts";
import { BatchError, JobParametersError } from "../../errors/errors.ts";
import { checkpointKey } from "../../repository/checkpoints/checkpoint.ts";
import { loadParameters } from "../../repository/history/executions.ts";
import {
  findArrival,
  lastTakenAt,
  take,
  takenBy,
  UNDONE_FILE,
  updateReady,
  wasUndone,
  type ArrivalRow,
  type Sighting,
} from "../../repository/inbox/arrivals.ts";
import { InputRecord } from "../../repository/inputs.ts";
import type { Store } from "../../repository/job-repository.ts";
import { SUPERSEDED, type LaunchCondition } from "../../repository/launches/launch.ts";
import { assignWork, claim, instancesOf } from "../../repository/launches/work.ts";
import { repositoryTime } from "../../repository/rows.ts";
import { digestFor } from "../../stores/digest.ts";
import { digestOfFile, findFile, namesMany } from "../../stores/inputs.ts";
import { isRemote, placeOf } from "../../stores/paths.ts";
import { INBOX_STEP, OLD_CONTENT } from "../inputs/unpacked-content.ts";
import { isDoneWith, isOver, relationTo, replacedFile, type FileLaunch } from "./replaced-files.ts";
import { adoptedFrom, lastExecutionOfWork, lastExecutionUnder, type Identity } from "./same-work.ts";
import { workParameters } from "./work-keys.ts";

// The work of a job with an inbox is a file's content, whatever its name and whoever launches it. The content's work key
// is claimed by the transaction that starts an execution, and outlives a purge.

/** How a launch with a file differs from any other. What is not given here is decided as usual. */
export interface FileTerms {
  readonly identity?: Identity | undefined;
  readonly condition?: LaunchCondition | undefined;
  readonly onStart?: (tx: DatabaseTransaction, instanceId: number, key: string) => Promise<void>;
}

interface Delivery extends Sighting {
  readonly digest: string;
  /** Its digest as the inbox's store would have it, wherever this copy is. */
  readonly comparable: string;
  /** Its row, if a poller or an earlier launch has seen this version. */
  readonly row: ArrivalRow | undefined;
}

export async function identifyByFile(store: Store, inbox: Inbox, launch: FileLaunch): Promise<FileTerms> {
  const { job, params, resumes, condition } = launch;
  const path = params[inbox.param];
  if (Array.isArray(path)) throw notOneFile(launch, inbox);
  if (typeof path !== "string") return {};
  const place = placeOf(path);
  const isPolled = condition?.type === "arrival" && resumes === undefined;
  const taken = resumes === undefined ? await lastTakenAt(store, job.name, place) : undefined;
  const earlierKey = resumes ?? taken?.owner;
  // The last instance of this name may be from before the job had an inbox.
  const earlier = await (earlierKey
    ? lastExecutionUnder(store, job.name, earlierKey)
    : lastExecutionOfWork(store, job, storedParameters(job, params)));
  if (resumes !== undefined && (!earlier || isOver(earlier) || (await isDoneWith(store, earlier, place)))) return {};

  const found = await findFile(path, job);
  if (isPolled && found?.version !== condition.version) throw superseded(place);
  if (!found) {
    if (!earlier && (await namesMany(path, job))) throw notOneFile(launch, inbox);
    // The job may have moved the file away before it was killed.
    return earlier && taken && !(RUN_ID in params) ? { identity: await join(store, earlier, launch, inbox) } : {};
  }
  const copy = await deliveryOf(store, job.name, found, isPolled);
  const isComparable = isRemote(path) === isRemote(inbox.files);
  const comparable = isComparable ? copy.digest : await digestOfFile(path, job, copy.size, digestFor(inbox.files));
  const file = { ...copy, comparable };
  if (isPolled && file.row?.state !== "ready") throw superseded(place);
  const onStart = await starting(store, file, launch);
  if (RUN_ID in params) return { onStart };

  const [ownerKey] = await instancesOf(store, workOf(file));
  const owner = ownerKey === undefined ? undefined : await lastExecutionUnder(store, job.name, ownerKey);
  if (isPolled && !owner && file.row && job.undoable && (await wasUndone(store, file))) {
    const isOurs = await updateReady(store, file.row, { state: "held", note: UNDONE_FILE });
    throw isOurs ? new BatchError(OLD_CONTENT, `${place}: ${UNDONE_FILE}`) : superseded(place);
  }
  const relation = owner ? "same" : earlier ? await relationTo(store, earlier, file, launch) : "new";
  const last = owner ?? (relation === "new" ? undefined : earlier);
  if (resumes !== undefined) {
    if (last?.instance.key === resumes) return { onStart };
    throw replacedFile(place, "Put back the file that it had, or abandon it.");
  }
  const terms = { onStart, condition: isPolled ? { ...condition, executionId: last?.id } : condition };
  if (!last) return { ...terms, identity: { key: contentKey(file) } };
  if (relation === "same") await refuseOldContent(store, last, file, launch);
  return { ...terms, identity: await join(store, last, launch, inbox) };
}

/** A poller has only just taken the digest. For any other launch the version must prove that it still holds. */
async function deliveryOf(
  store: Store,
  job: string,
  found: OpenedInput,
  isPolled: boolean,
): Promise<Omit<Delivery, "comparable">> {
  const file = { job, place: found.place, version: found.version, size: found.size };
  const row = await findArrival(store, file);
  const known = isPolled || !found.isWeak ? row?.digest : undefined;
  return { ...file, row, digest: known ?? (await found.digest()) };
}

function contentKey({ size, comparable }: Delivery): string {
  return checkpointKey("content", size, comparable);
}

function workOf(file: Delivery): { jobName: string; keys: string[] } {
  return { jobName: file.job, keys: [contentKey(file)] };
}

/** What the transaction that starts the execution has to do. */
async function starting(store: Store, file: Delivery, launch: FileLaunch): Promise<NonNullable<FileTerms["onStart"]>> {
  const now = await repositoryTime(store);
  const { job, place, size, version, digest } = file;
  return async (tx, instanceId, key) => {
    const owner = await claim(store, tx, workOf(file), key);
    if (owner !== key && !(RUN_ID in launch.params)) throw superseded(place);
    take(store, tx, file, key, now);
    // As a check, it holds the steps to this content, even if the sender replaces the file before they open it.
    const record = new InputRecord(store, launch.outermostId ?? instanceId);
    const user = record.userOf(job, INBOX_STEP);
    record.put(tx, [{ ...user, visit: key, place, role: "checked", state: "final", size, version, digest }]);
  };
}

/** Returns only if the launch is to go to the instance that has the content, and be judged by the launch rules. */
async function refuseOldContent(store: Store, last: JobExecution, file: Delivery, launch: FileLaunch): Promise<void> {
  const { key } = last.instance;
  const { place = file.place } = (await takenBy(store, file.job, key)) ?? {};
  const isRenamed = place !== file.place;
  const what = `${file.place} has the content ${isRenamed ? `of ${place}` : "that it had before"}, which execution ${last.id}`;
  await assignWork(store, workOf(file), key);
  if (launch.condition?.type === "arrival" && file.row) {
    if (!isRenamed && !isOver(last) && last.exitStatus.code === CRASHED) return;
    const note = `${what} has ${last.status === "COMPLETED" ? "loaded" : "taken"}. It is not loaded again.`;
    const isOurs = await updateReady(store, file.row, { state: "duplicate", owner: key, note });
    throw isOurs ? new BatchError(OLD_CONTENT, note) : superseded(file.place);
  }
  if (isRenamed && !isOver(last)) {
    throw new JobParametersError(`${what} has begun to load. Restart that execution, with the file under that name.`);
  }
  if (isRenamed) launch.log.warn(`${what} has had.`);
  const isOwnLaunch = launch.outermostId === undefined && launch.condition?.type !== "tick";
  if (last.status === "COMPLETED" && isOwnLaunch) throw new JobInstanceAlreadyCompleteError(last, []);
}

/** The instance goes on with the defaults that it began with. Any other difference cannot be meant. */
async function join(store: Store, last: JobExecution, launch: FileLaunch, { param }: Inbox): Promise<Identity> {
  const { job, params, defaults = [] } = launch;
  const { key } = last.instance;
  if (isOver(last)) return { key };
  const stored = workParameters((await loadParameters(store, [last.id])).get(last.id) ?? []);
  const given = storedParameters(job, params);
  const kept = stored.filter(({ name, type }) => type !== "redacted" && defaults.includes(name));
  const adopted = { ...(await adoptedFrom(store, last.id, given)), ...fromStoredParameters(kept) };
  const own = workParameters(storedParameters(job, { ...params, ...adopted }));
  const textIn = (all: typeof own, name: string): string | undefined => all.find((each) => each.name === name)?.text;
  const other = [...stored, ...own].find(({ name }) => name !== param && textIn(stored, name) !== textIn(own, name));
  if (!other) return { key, adopted };
  throw new JobParametersError(
    `Execution ${last.id} has begun to load this file with another "${other.name}". Restart it or abandon it.`,
  );
}

function superseded(place: string): BatchError {
  return new BatchError(SUPERSEDED, `${place} has changed, or another launch has just taken it.`);
}

function notOneFile({ job }: FileLaunch, { param }: Inbox): JobParametersError {
  return new JobParametersError(
    `Job "${job.name}" has an inbox, so "${param}" takes one file. To load all that have arrived, use batchwright poll.`,
  );
}
